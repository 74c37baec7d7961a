#include "text/tokenizer/json_stream.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/utf8.h"

#define END (-1)
#define DEPTH_MAX 32

static void stop(JsonStream *stream, const char *problem) {
    if (stream->problem) return;

    stream->problem = problem;
    stream->problem_offset = json_stream_offset(stream);
    stream->position = stream->window_length;
}

static bool refill(JsonStream *stream) {
    if (stream->problem) return false;
    json_stream_seek(stream, json_stream_offset(stream));

    ssize_t got;
    do {
        got = pread(stream->descriptor, stream->window, JSON_STREAM_WINDOW_BYTES,
                    (off_t)stream->window_offset);
    } while (got < 0 && errno == EINTR);

    if (got < 0) stop(stream, strerror(errno));
    if (got > 0) stream->window_length = (size_t)got;
    return got > 0;
}

static inline int peek_byte(JsonStream *stream) {
    if (stream->position == stream->window_length && !refill(stream)) return END;
    return (uint8_t)stream->window[stream->position];
}

/* Only over bytes that are in the window. */
static void advance(JsonStream *stream, size_t bytes) {
    if (stream->echo) buffer_add(stream->echo, (Text){stream->window + stream->position, bytes});
    stream->position += bytes;
}

static int take_byte(JsonStream *stream) {
    int byte = peek_byte(stream);
    if (byte != END) advance(stream, 1);
    return byte;
}

static void stop_unexpected(JsonStream *stream, const char *problem) {
    stop(stream, peek_byte(stream) == END ? "the file is cut short" : problem);
}

static bool take_if(JsonStream *stream, char wanted) {
    if (json_stream_peek(stream) != wanted) return false;

    advance(stream, 1);
    return true;
}

static void expect(JsonStream *stream, char wanted, const char *problem) {
    if (!take_if(stream, wanted)) stop_unexpected(stream, problem);
}

static bool check_beginning(JsonStream *stream, Error *err) {
    refill(stream);
    Text start = {stream->window, stream->window_length};

    if (file_is_lfs_pointer(start))
        return fail(err, "this is a Git LFS pointer, not the file itself; run `git lfs pull` in "
                         "its folder");
    if (!utf8_skip_mark(&start, err)) return false;

    advance(stream, (size_t)(start.data - stream->window));
    return true;
}

bool json_stream_open(JsonStream *stream, const char *path, char *window, Error *err) {
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return fail(err, "cannot open it: %s", strerror(errno));

    *stream = (JsonStream){.descriptor = descriptor, .window = window};

    struct stat status;
    bool is_regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    bool opened = is_regular ? check_beginning(stream, err) : fail(err, "not a regular file");

    if (!opened) close(descriptor);
    return opened;
}

void json_stream_close(JsonStream *stream) {
    close(stream->descriptor);
}

uint64_t json_stream_offset(const JsonStream *stream) {
    return stream->window_offset + stream->position;
}

void json_stream_seek(JsonStream *stream, uint64_t offset) {
    stream->window_offset = offset;
    stream->window_length = 0;
    stream->position = 0;
}

bool json_stream_check(const JsonStream *stream, Error *err) {
    if (!stream->problem) return true;
    return fail(err, "%s at byte %s; download or copy it again", stream->problem,
                count_text(stream->problem_offset).text);
}

int json_stream_peek(JsonStream *stream) {
    for (;;) {
        int byte = peek_byte(stream);
        if (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t') return byte;
        stream->position++;
    }
}

bool json_stream_element(JsonStream *stream, size_t index) {
    if (index == 0) expect(stream, '[', "expected an array");
    if (take_if(stream, ']')) return false;

    if (index > 0) expect(stream, ',', "expected ',' or ']'");
    return !stream->problem;
}

bool json_stream_member(JsonStream *stream, size_t index, Buffer *key) {
    if (index == 0) expect(stream, '{', "expected a JSON object");
    if (take_if(stream, '}')) return false;

    if (index > 0) expect(stream, ',', "expected ',' or '}'");
    if (key) buffer_clear(key);
    json_stream_string(stream, key);
    expect(stream, ':', "expected ':'");
    return !stream->problem;
}

static uint32_t read_utf16_unit(JsonStream *stream) {
    uint32_t unit = 0;

    for (int i = 0; i < 4; i++) {
        int digit = take_byte(stream);
        if (!isxdigit(digit)) stop_unexpected(stream, "a broken \\u escape");
        unit = unit << 4 | (uint32_t)(isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10);
    }
    return unit;
}

/* The character that follows a backslash. */
static uint32_t read_escape(JsonStream *stream) {
    int letter = take_byte(stream);

    switch (letter) {
    case '"':
    case '\\':
    case '/': return (uint32_t)letter;
    case 'b': return '\b';
    case 'f': return '\f';
    case 'n': return '\n';
    case 'r': return '\r';
    case 't': return '\t';
    case 'u': break;
    default: stop_unexpected(stream, "an unknown escape"); return 0;
    }

    uint32_t high = read_utf16_unit(stream);
    if (high < 0xD800 || high > 0xDFFF) return high;

    bool has_partner = high < 0xDC00 && take_byte(stream) == '\\' && take_byte(stream) == 'u';
    uint32_t low = has_partner ? read_utf16_unit(stream) : 0;
    if (low >= 0xDC00 && low <= 0xDFFF) return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);

    stop_unexpected(stream, "half of a surrogate pair");
    return 0;
}

/* What the window holds before the next quote or backslash. */
static Text plain_run(const JsonStream *stream) {
    Text rest = text_after((Text){stream->window, stream->window_length}, stream->position);

    size_t length = 0;
    while (length < rest.length && rest.data[length] != '"' && rest.data[length] != '\\') length++;
    return (Text){rest.data, length};
}

void json_stream_string(JsonStream *stream, Buffer *out) {
    expect(stream, '"', "expected a string");

    for (int byte = peek_byte(stream); byte != '"' && byte != END; byte = peek_byte(stream)) {
        char escaped[UTF8_BYTES_MAX];
        Text run = plain_run(stream);

        if (run.length > 0) {
            advance(stream, run.length);
        } else {
            advance(stream, 1);
            run = (Text){escaped, utf8_encode(read_escape(stream), escaped)};
        }
        if (out) buffer_add(out, run);
    }

    expect(stream, '"', "expected the end of a string");
}

uint32_t json_stream_u32(JsonStream *stream) {
    if (!isdigit(json_stream_peek(stream))) stop_unexpected(stream, "expected a whole number");

    uint64_t number = 0;
    while (isdigit(peek_byte(stream))) {
        number = number * 10 + (uint64_t)(take_byte(stream) - '0');
        if (number > UINT32_MAX) stop(stream, "a number is too large");
    }
    return (uint32_t)number;
}

/* Numbers, true, false and null. Whoever uses one checks its spelling. */
static bool is_scalar_byte(int byte) {
    return isalnum(byte) || byte == '-' || byte == '+' || byte == '.';
}

static size_t skip_value(JsonStream *stream, int depth) {
    if (depth > DEPTH_MAX) stop(stream, "the JSON is nested too deeply");

    int first = json_stream_peek(stream);
    size_t count = 0;

    if (first == '{') {
        for (; json_stream_member(stream, count, NULL); count++) skip_value(stream, depth + 1);
    } else if (first == '[') {
        for (; json_stream_element(stream, count); count++) skip_value(stream, depth + 1);
    } else if (first == '"') {
        json_stream_string(stream, NULL);
    } else if (is_scalar_byte(first)) {
        while (is_scalar_byte(peek_byte(stream))) advance(stream, 1);
    } else {
        stop_unexpected(stream, "expected a JSON value");
    }
    return count;
}

size_t json_stream_skip(JsonStream *stream) {
    return skip_value(stream, 0);
}

void json_stream_expect_end(JsonStream *stream) {
    if (json_stream_peek(stream) != END) stop(stream, "there is more after the JSON");
}
