#include "cluster/parcel/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/os_disk.h"
#include "base/user_folder.h"

#define FORMAT_VERSION "1"

/* Left free for the rest of the machine: the less of the two. */
#define SPARE_BYTES GIB
#define SPARE_SHARE 20

/* Neither follows a link, nor waits at a named pipe. */
#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

typedef struct PieceSum {
    uint8_t bytes[UMAC64_DIGEST_SIZE];
} PieceSum;

static void stop_putting(Shelf *shelf, const Error *cause) {
    shelf->takes_more = false;
    log_warning("%s, so the head will have to send these weights again next time; free some space, "
                "or set XDG_CACHE_HOME to a folder on another disk",
                cause->message);
}

void shelf_open(Shelf *shelf, const Fingerprint *fingerprint, const Fingerprint *stamp) {
    *shelf = (Shelf){.takes_more = true};

    uint8_t key[UMAC_KEY_SIZE];
    for (size_t i = 0; i < sizeof key; i++) key[i] = fingerprint->bytes[i] ^ stamp->bytes[i];
    umac64_set_key(&shelf->checksum, key);

    char entry[64] = "parcels/v" FORMAT_VERSION "/";
    base16_encode_update(entry + strlen(entry), sizeof fingerprint->bytes, fingerprint->bytes);

    Error err;
    if (user_folder_path(USER_CACHE, entry, &shelf->folder, &err)) return;

    shelf->folder.text[0] = '\0';
    stop_putting(shelf, &err);
}

/* A name comes from the head, so only its hash goes into a path. */
static bool locate(const Shelf *shelf, Piece piece, Path *path, Error *err) {
    return path_format(path, err, "%s/%016" PRIx64 "-%" PRIu64 "-%zu", shelf->folder.text,
                       hash_bytes(0, piece.tensor_name, strlen(piece.tensor_name)), piece.offset,
                       piece.bytes);
}

/* UMAC for its speed. Nothing here is secret, so one nonce will do. */
static PieceSum sum_of(Shelf *shelf, Piece piece, const void *data) {
    static const uint8_t nonce[] = {0};
    char offset[32];
    snprintf(offset, sizeof offset, "@%" PRIu64, piece.offset);

    struct umac64_ctx *checksum = &shelf->checksum;
    umac64_set_nonce(checksum, sizeof nonce, nonce);
    umac64_update(checksum, piece.bytes, data);
    umac64_update(checksum, strlen(piece.tensor_name), (const uint8_t *)piece.tensor_name);
    umac64_update(checksum, strlen(offset), (const uint8_t *)offset);

    PieceSum sum;
    umac64_digest(checksum, sizeof sum.bytes, sum.bytes);
    return sum;
}

bool shelf_take(Shelf *shelf, Piece piece, void *out) {
    Path path;
    Error ignored;
    if (!shelf->folder.text[0] || !locate(shelf, piece, &path, &ignored)) return false;

    int descriptor = open(path.text, O_RDONLY | OPEN_FLAGS);
    if (descriptor < 0) return false;

    PieceSum stored;
    bool is_whole =
        file_read_at(descriptor, path.text, 0, piece.bytes, out, &ignored) &&
        file_read_at(descriptor, path.text, piece.bytes, sizeof stored, &stored, &ignored);
    close(descriptor);

    return is_whole && memcmp(sum_of(shelf, piece, out).bytes, stored.bytes, sizeof stored) == 0;
}

static bool refuse_errno(const char *path, Error *err) {
    return fail(err, "cannot write %s (%s)", path, strerror(errno));
}

static bool prepare(Shelf *shelf, Path inside, Error *err) {
    if (!folders_make_above(&inside, 0700)) return refuse_errno(inside.text, err);
    if (os_folder_is_in_memory(shelf->folder.text))
        return fail(err, "%s is kept in memory, which is not in the plan", shelf->folder.text);

    shelf->is_prepared = true;
    return true;
}

static bool check_room(const Shelf *shelf, size_t bytes, Error *err) {
    /* Writing past this limit would raise a signal. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes)
        return fail(err, "the limit on a file's size is too low for %s", shelf->folder.text);

    struct statvfs disk;
    if (statvfs(shelf->folder.text, &disk) != 0 || disk.f_blocks == 0) return true;

    size_t spare = min_size(mul_sat(disk.f_blocks, disk.f_frsize) / SPARE_SHARE, SPARE_BYTES);
    if (mul_sat(disk.f_bavail, disk.f_frsize) >= spare + bytes) return true;
    return fail(err, "the disk of %s is nearly full", shelf->folder.text);
}

static bool write_all(int descriptor, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(descriptor, (const char *)data + done, bytes - done);
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) done += (size_t)written;
    }
    return true;
}

/* Whatever has its name goes first. Another worker may then be quicker, with the same bytes. */
static bool write_piece(const char *path, Text data, PieceSum sum, Error *err) {
    unlink(path);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | OPEN_FLAGS, 0600);
    if (descriptor < 0) return errno == EEXIST || refuse_errno(path, err);

    bool is_written = (write_all(descriptor, data.data, data.length) &&
                       write_all(descriptor, &sum, sizeof sum)) ||
                      refuse_errno(path, err);
    os_file_let_go(descriptor);
    close(descriptor);

    if (!is_written) unlink(path);
    return is_written;
}

void shelf_put(Shelf *shelf, Piece piece, const void *data) {
    if (!shelf->takes_more) return;

    Path path;
    Error err;
    if (!locate(shelf, piece, &path, &err) || !(shelf->is_prepared || prepare(shelf, path, &err)) ||
        !check_room(shelf, piece.bytes + sizeof(PieceSum), &err) ||
        !write_piece(path.text, (Text){data, piece.bytes}, sum_of(shelf, piece, data), &err))
        stop_putting(shelf, &err);
}
