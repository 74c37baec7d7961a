/* normal_form.h: NFC, NFD, NFKC and NFKD, in linear time and without the heap. */
#ifndef SNUG_TEXT_TOKENIZER_NORMAL_FORM_H
#define SNUG_TEXT_TOKENIZER_NORMAL_FORM_H

#include "text/tokenizer/room.h"

typedef struct NormalForm {
    bool composed;
    bool compatible;
} NormalForm;

/* Replaces *text, which is valid UTF-8, with one that may be kept in the room. */
bool normal_form_apply(NormalForm form, Text *text, Room *room, Error *err);

#endif
