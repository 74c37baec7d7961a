/* frame.h: finds where a call or a harmony header ends, while its text is still arriving.
 * It looks at each byte once, and leaves judging the call to call.h. */
#ifndef SNUG_TEXT_REPLY_FRAME_H
#define SNUG_TEXT_REPLY_FRAME_H

#include "text/reply/format.h"

typedef enum FrameState {
    FRAME_IN_HEADER,
    FRAME_IN_TAGS,
    FRAME_IN_VALUE,
    FRAME_IN_JSON,
    FRAME_IN_STRING,
    FRAME_IN_ESCAPE,

    FRAME_CALL,
    FRAME_HEADER, /* Of a message that is not a call. */
    FRAME_BROKEN,
} FrameState;

typedef struct Frame {
    CallStyle style;
    FrameState state;
    size_t length;     /* Whole characters, from the start of the opening marker. */
    size_t tags_start; /* Where the last value ended. */
    size_t depth;
} Frame;

Frame frame_open(CallStyle style, Text marker);

/* `text` starts at the marker, and grows from call to call. False while the end is still to come,
 * which is never so with `is_last`. */
bool frame_find_end(Frame *frame, Text text, bool is_last);

#endif
