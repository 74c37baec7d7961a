#include "explain/input/transcript.h"

#include "explain/input/attempt.h"
#include "explain/input/command.h"
#include "explain/input/typed.h"

typedef struct Transcript {
    Reader *reader;
    ClueIndex clues;
    Attempt attempts[LAUNCHES_MAX]; /* A ring. */
    size_t count;
    bool is_log;
    PhraseValue installed[LAUNCH_TUTEL + 1];

    bool has_plain_command; /* So a line that starts with `#` is a comment, not a prompt. */
    bool only_commented;
    Text last_command;
} Transcript;

static Attempt *attempt_at(Transcript *transcript, size_t number) {
    return &transcript->attempts[number % LAUNCHES_MAX];
}

static Attempt *latest(Transcript *transcript) {
    return transcript->count > 0 ? attempt_at(transcript, transcript->count - 1) : NULL;
}

static Attempt *begin_attempt(Transcript *transcript) {
    Attempt *attempt = attempt_at(transcript, transcript->count++);
    *attempt = (Attempt){0};
    return attempt;
}

static void note_clue(Transcript *transcript, const Clue *clue, const PhraseMatch *match) {
    if (clue->kind == CLUE_INSTALLED_VERSION) {
        transcript->installed[clue->engine] = match->values[0];
        return;
    }

    Attempt *attempt = transcript->count > 0 ? latest(transcript) : begin_attempt(transcript);
    if (attempt_is_ended_by(attempt, clue)) {
        const Attempt *before = attempt;
        attempt = begin_attempt(transcript);

        /* A server that comes up after a failure, with no word of new flags, was run again. */
        if (clue->kind == CLUE_READY) {
            *attempt = *before;
            attempt->evidence = (LaunchEvidence){.card_bytes = before->evidence.card_bytes};
            attempt->failed_allocations = 0;
        }
    }
    attempt_note(attempt, clue, match);
    transcript->is_log = true;
}

static void note_command(Transcript *transcript, const Launch *launch, bool is_commented) {
    if (!is_commented && transcript->only_commented && !transcript->is_log) transcript->count = 0;
    transcript->only_commented = is_commented;
    transcript->has_plain_command |= !is_commented;

    begin_attempt(transcript)->typed = *launch;
}

/* Returns whether there was a launch in it. */
static bool read_command(Transcript *transcript, Text source, const Buffer *command) {
    Reader *reader = transcript->reader;
    bool is_commented = typed_is_commented(source);
    if (is_commented && transcript->has_plain_command) return false;

    /* A restart loop echoes one command many times. */
    if (transcript->is_log && text_equals(buffer_text(command), transcript->last_command) &&
        latest(transcript)->typed.engine) {
        Launch again = latest(transcript)->typed;
        note_command(transcript, &again, is_commented);
        return true;
    }

    bool found = false;
    Launch launch;
    for (Text script = buffer_text(command); command_take(reader, &script, &launch); found = true)
        note_command(transcript, &launch, is_commented);

    if (found) transcript->last_command = text_of(reader_keep(reader, buffer_text(command)));
    if (found && command->overflowed) reader->overflowed = true;
    return found;
}

static void scan(Transcript *transcript, Text rest) {
    char storage[COMMAND_BYTES_MAX];
    const char *commands_from = rest.data;

    while (rest.length > 0 && !transcript->reader->overflowed) {
        if (rest.data >= commands_from) {
            Buffer command = buffer_over(storage, sizeof storage);
            Text source = {rest.data, typed_gather(rest, &command)};
            commands_from = source.data + source.length;

            if (source.length > 0 && read_command(transcript, source, &command)) {
                rest = text_after(rest, source.length);
                continue;
            }
        }

        Text line = take_line(&rest);
        for (size_t i = 0; i < line.length; i++) {
            PhraseMatch match;
            const Clue *clue = clues_match(&transcript->clues, line.data + i, &match);
            if (clue) note_clue(transcript, clue, &match);
        }
    }
}

/* People paste the log first, and then say what they ran. */
static void adopt_last_command(Transcript *transcript) {
    if (transcript->count < 2) return;
    const Attempt *last = latest(transcript);
    Attempt *before = attempt_at(transcript, transcript->count - 2);

    if (!last->evidence.is_log && !before->typed.engine) before->typed = last->typed;
}

/* An attempt that ends early logs less, but ran on the same engine and card as the others. */
static void share_facts(Launches *attempts) {
    for (size_t i = 0; i < attempts->count; i++) {
        Launch *launch = &attempts->items[i];

        for (size_t j = attempts->count; j-- > 0;) {
            const Launch *other = &attempts->items[j];
            if (other->engine != launch->engine) continue;

            if (!launch->version) launch->version = other->version;
            if (!launch->evidence.card_bytes)
                launch->evidence.card_bytes = other->evidence.card_bytes;
        }
    }
}

void transcript_read(Reader *reader, Text text, Launches *out) {
    Transcript transcript = {.reader = reader};
    clues_index(&transcript.clues);
    scan(&transcript, text);
    adopt_last_command(&transcript);

    if (!transcript.is_log && transcript.count > LAUNCHES_MAX) reader->overflowed = true;
    out->count = 0;
    out->are_attempts = transcript.is_log;

    for (size_t i = sub_sat(transcript.count, LAUNCHES_MAX); i < transcript.count; i++) {
        const Attempt *attempt = attempt_at(&transcript, i);
        if (transcript.is_log && !attempt->evidence.is_log) continue;

        Launch *launch = &out->items[out->count++];
        *launch = attempt_launch(reader, attempt);

        const char *installed = transcript.installed[launch->engine].text;
        if (!launch->version && installed[0])
            launch->version = reader_keep(reader, text_of(installed));
    }
    if (out->are_attempts) share_facts(out);
}
