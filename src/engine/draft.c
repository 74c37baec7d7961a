#include "engine/draft.h"

#include <math.h>

#include "base/size.h"

/* A longer match says no more about what follows. */
#define MATCH_MAX 24

/* A short match is trusted only in a sequence whose drafts have been paying. */
#define MATCH_MIN_TRUSTED 2
#define MATCH_MIN 4
#define CREDIT_TRUSTED 24

#define CREDIT_MAX 64
#define CREDIT_PER_STEP (1.0F / 32)
#define CREDIT_PER_ACCEPTED 2

typedef struct Match {
    uint32_t end;
    uint32_t length;
} Match;

/* The latest of the longest earlier runs that equal the end of the tokens. A scan is far shorter
 * than attention over the same context, and needs no index. */
static Match find_match(const uint32_t *tokens, uint32_t count) {
    Match best = {0};

    for (uint32_t end = count - 1; end > 0 && best.length < MATCH_MAX; end--) {
        uint32_t most = min_u32(end, MATCH_MAX);
        uint32_t length = 0;

        while (length < most && tokens[end - 1 - length] == tokens[count - 1 - length]) length++;
        if (length > best.length) best = (Match){end, length};
    }
    return best;
}

uint32_t draft_write(const Drafter *drafter, uint32_t *tokens, uint32_t length,
                     uint32_t count_max) {
    count_max = min_u32(count_max, (uint32_t)drafter->credit);
    if (count_max == 0) return 0;

    Match match = find_match(tokens, length);
    if (match.length < (drafter->credit >= CREDIT_TRUSTED ? MATCH_MIN_TRUSTED : MATCH_MIN))
        return 0;

    /* A match is about as likely to go on as far again as it has come. The copy may run into
     * itself, which repeats a loop. */
    uint32_t count = min_u32(count_max, match.length - 1);
    for (uint32_t i = 0; i < count; i++) tokens[length + i] = tokens[match.end + i];
    return count;
}

void draft_record(Drafter *drafter, uint32_t drafted, uint32_t accepted) {
    float earned = CREDIT_PER_STEP + (float)(CREDIT_PER_ACCEPTED * accepted);
    drafter->credit = fminf(drafter->credit + earned - (float)(drafted - accepted), CREDIT_MAX);
}
