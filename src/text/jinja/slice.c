/* slice.c: `object[start:stop:step]`. A step of one gives a view, and copies nothing. */
#include "text/jinja/collection.h"
#include "text/jinja/operator.h"
#include "text/jinja/render.h"
#include "text/jinja/strings.h"

typedef struct Slice {
    int64_t start;
    int64_t stop;
    int64_t step;
    size_t count;
} Slice;

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

static int64_t resolve_bound(Render *render, Value bound, int64_t length, bool backwards) {
    int64_t index = value_expect_integer(render, bound);
    return clamp(index < 0 ? index + length : index, -(int64_t)backwards, length - backwards);
}

static Slice resolve_slice(Render *render, size_t item_count, Value start, Value stop,
                           int64_t step) {
    int64_t length = (int64_t)item_count;
    bool backwards = step < 0;

    Slice slice = {.start = backwards ? length - 1 : 0, .stop = backwards ? -1 : length};
    slice.step = clamp(step, -INT32_MAX, INT32_MAX);
    if (value_is_given(start)) slice.start = resolve_bound(render, start, length, backwards);
    if (value_is_given(stop)) slice.stop = resolve_bound(render, stop, length, backwards);

    int64_t distance = backwards ? slice.start - slice.stop : slice.stop - slice.start;
    int64_t stride = backwards ? -slice.step : slice.step;
    if (distance > 0) slice.count = (size_t)((distance - 1) / stride + 1);
    return slice;
}

static Value substring(Render *render, Value string, Value start, Value stop) {
    Text text = value_text(string);
    size_t from = 0;
    size_t to = text.length;

    if (value_is_given(start))
        from = string_offset(render, text, value_expect_integer(render, start));
    if (value_is_given(stop)) to = string_offset(render, text, value_expect_integer(render, stop));

    return string_part(string, (Text){text.data + from, sub_sat(to, from)});
}

static Value pick_characters(Render *render, Value string, Slice slice) {
    size_t mark = output_mark(render);
    bool backwards = slice.step < 0;
    Text rest = value_text(string);

    if (backwards)
        rest.length = string_offset(render, rest, slice.start + 1);
    else
        rest = text_after(rest, string_offset(render, rest, slice.start));

    render_spend(render, 2 * rest.length);
    for (int64_t passed = 0; slice.count > 0 && rest.length > 0; passed++) {
        uint32_t code = backwards ? unicode_take_last(&rest) : unicode_take_first(&rest);
        if (passed % slice.step != 0) continue;

        output_character(render, code);
        slice.count--;
    }

    Value picked = output_take(render, mark);
    picked.trait = string.trait;
    return picked;
}

static Value slice_range(Render *render, Value range, Slice slice) {
    Value origin = range.items[0];
    Value step = range.items[2];

    Value to_start = value_calculate(render, OPERATOR_MULTIPLY, step, int_value(slice.start));
    Value to_stop = value_calculate(render, OPERATOR_MULTIPLY, step, int_value(slice.stop));
    Value stride = value_calculate(render, OPERATOR_MULTIPLY, step, int_value(slice.step));

    return range_value(render, value_calculate(render, OPERATOR_ADD, origin, to_start).integer,
                       value_calculate(render, OPERATOR_ADD, origin, to_stop).integer,
                       stride.integer);
}

static Value slice_list(Render *render, Value list, Slice slice) {
    if (slice.step == 1) return list_part(list, (size_t)slice.start, slice.count);

    Value picked = list_with_room(render, slice.count);
    for (size_t i = 0; i < slice.count; i++)
        list_append(render, &picked, list.items[slice.start + (int64_t)i * slice.step]);
    return value_as(list.kind, picked);
}

Value value_slice(Render *render, Value object, Value start, Value stop, Value step) {
    value_expect_defined(render, object);
    if (object.kind != VALUE_STRING && object.kind != VALUE_RANGE &&
        !value_is_list_or_tuple(object))
        render_fail(render, "'%s' object cannot be sliced", value_type(object));

    int64_t stride = value_is_given(step) ? value_expect_integer(render, step) : 1;
    if (stride == 0) render_fail(render, "slice step cannot be zero");
    if (object.kind == VALUE_STRING && stride == 1) return substring(render, object, start, stop);

    Slice slice = resolve_slice(render, value_length(render, object), start, stop, stride);
    if (object.kind == VALUE_STRING) return pick_characters(render, object, slice);
    if (object.kind == VALUE_RANGE) return slice_range(render, object, slice);
    return slice_list(render, object, slice);
}
