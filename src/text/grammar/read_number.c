/* A JSON number. Only one with no bounds has an exponent, of two digits so that it stays finite. */
#include "text/grammar/machine.h"

#define EXPONENT_DIGITS_MAX 2

typedef enum NumberPhase {
    NUMBER_BEFORE,
    NUMBER_SIGNED,
    NUMBER_WHOLE,
    NUMBER_FRACTION,
    NUMBER_EXPONENT_MARK,
    NUMBER_EXPONENT,
} NumberPhase;

/* Whether the range has a value of the frame's sign, from `magnitude` to below `span` past it. */
static bool reaches(const NumberRange *range, const Frame *frame, Decimal magnitude, Decimal span) {
    Decimal most = magnitude + span - 1;
    return frame->is_negative ? range_meets(range, -most, -magnitude)
                              : range_meets(range, magnitude, most);
}

static bool take_whole_digit(const NumberRange *range, Frame *frame, uint32_t digit) {
    bool follows_zero = frame->phase == NUMBER_WHOLE && frame->magnitude == 0;
    if (follows_zero || frame->magnitude > DECIMAL_MAX / 10) return false;

    frame->phase = NUMBER_WHOLE;
    frame->magnitude = frame->magnitude * 10 + digit * DECIMAL_ONE;
    if (frame->magnitude == 0) return reaches(range, frame, 0, DECIMAL_ONE);

    /* With no more digits before the point, with one more, and so on. */
    for (Decimal least = frame->magnitude, span = DECIMAL_ONE; least <= DECIMAL_MAX;
         least *= 10, span *= 10)
        if (reaches(range, frame, least, span)) return true;
    return false;
}

static bool take_fraction_digit(const NumberRange *range, Frame *frame, uint32_t digit) {
    if (frame->count++ == DECIMAL_PLACES) return false;

    uint64_t unit = 1;
    for (uint32_t place = DECIMAL_PLACES; place > frame->count; place--) unit *= 10;

    frame->magnitude += (Decimal)digit * unit;
    return reaches(range, frame, frame->magnitude, unit);
}

static bool take_digit(const NumberRange *range, Frame *frame, uint32_t digit) {
    if (frame->phase <= NUMBER_WHOLE) return take_whole_digit(range, frame, digit);
    if (frame->phase == NUMBER_FRACTION) return take_fraction_digit(range, frame, digit);

    frame->phase = NUMBER_EXPONENT;
    return frame->count++ < EXPONENT_DIGITS_MAX;
}

static Reading enter(Frame *frame, NumberPhase phase, bool is_allowed) {
    frame->phase = phase;
    frame->count = 0;
    return is_allowed ? READING_GOES_ON : READING_REFUSED;
}

Reading read_number(const NumberRange *range, Frame *frame, Symbol symbol) {
    if (symbol >= '0' && symbol <= '9')
        return take_digit(range, frame, symbol - '0') ? READING_GOES_ON : READING_REFUSED;

    if (symbol == '-' && frame->phase == NUMBER_BEFORE) {
        frame->is_negative = true;
        return enter(frame, NUMBER_SIGNED, range_meets(range, -DECIMAL_MAX, -1));
    }
    if ((symbol == '-' || symbol == '+') && frame->phase == NUMBER_EXPONENT_MARK)
        return enter(frame, NUMBER_EXPONENT, true);
    if (symbol == '.' && frame->phase == NUMBER_WHOLE)
        return enter(frame, NUMBER_FRACTION,
                     range->step == 1 && reaches(range, frame, frame->magnitude, DECIMAL_ONE));

    if (frame->phase != NUMBER_WHOLE && frame->count == 0) return READING_REFUSED;
    if ((symbol == 'e' || symbol == 'E') && frame->phase <= NUMBER_FRACTION)
        return enter(frame, NUMBER_EXPONENT_MARK, range_is_any(range));
    return reaches(range, frame, frame->magnitude, 1) ? READING_ENDED : READING_REFUSED;
}
