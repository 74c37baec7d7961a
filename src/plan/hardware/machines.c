#include "plan/hardware/machines.h"

#include <ctype.h>

/* Takes a leading "8x" from `text`. Leaves both as they were if there is none. */
static bool take_multiplier(Text *text, uint32_t *count) {
    Text rest = text_trim_blanks(*text);
    uint32_t value = 0;
    size_t digits = 0;

    for (; digits < rest.length && isdigit((unsigned char)rest.data[digits]); digits++)
        value = min_u32(value * 10 + (uint32_t)(rest.data[digits] - '0'), DEVICES_MAX + 1);

    rest = text_trim_blanks(text_after(rest, digits));
    if (digits == 0 || rest.length == 0 || tolower((unsigned char)rest.data[0]) != 'x')
        return false;

    *text = text_after(rest, 1);
    *count = value;
    return true;
}

static bool read_free(Text text, MachinePart *part, Error *err) {
    if (text.length >= sizeof part->free_text)
        return usage_error(err, "'%.*s' is not a size; write it like 24GiB", (int)text.length,
                           text.data);

    memcpy(part->free_text, text.data, text.length);
    return size_parse(part->free_text, &part->bytes, err);
}

/* Cards of one name differ, and a Mac's limit can be raised, but not by half. */
static bool check_free(const MachinePart *part, Error *err) {
    size_t usable = (size_t)part->product->usable_mib * MIB;
    if (usable == 0 || part->bytes <= usable + usable / 2) return true;

    return usage_error(err, "one %s has about %s; give what is free on each, or write gpu:%s",
                       part->product->name, size_text(usable).text, part->free_text);
}

static bool read_device(Text text, MachinePart *part, Error *err) {
    const char *colon = memchr(text.data, ':', text.length);
    Text name = {text.data, colon ? (size_t)(colon - text.data) : text.length};

    part->product = catalogue_find(name, err);
    if (!part->product) return false;

    part->bytes = part->product->usable_mib * MIB;
    if (colon && !read_free(text_trim_blanks(text_after(text, name.length + 1)), part, err))
        return false;

    if (part->bytes > 0) return check_free(part, err);
    return usage_error(err, "say how much memory it has free, as in %s:16GiB", part->product->name);
}

/* Only the first part may count machines. */
static bool read_part(Text text, MachineSpec *spec, Error *err) {
    if (spec->part_count == MACHINE_PARTS_MAX)
        return usage_error(err, "a machine has at most %d kinds of device", MACHINE_PARTS_MAX);

    MachinePart *part = &spec->parts[spec->part_count++];
    part->count = 1;
    take_multiplier(&text, &part->count);

    uint32_t outer = part->count;
    if (part == spec->parts && take_multiplier(&text, &part->count)) spec->count = outer;

    if (spec->count == 0 || part->count == 0) return usage_error(err, "a count must be 1 or more");
    return read_device(text, part, err);
}

/* A Mac is a whole machine, so "2xmac-64GB" is two of them. */
static bool settle_unified(MachineSpec *spec, Error *err) {
    for (MachinePart *part = spec->parts; part < spec->parts + spec->part_count; part++) {
        if (part->product->kind != DEVICE_UNIFIED) continue;
        if (spec->part_count > 1)
            return usage_error(err,
                               "%s is a whole machine with one memory; give other devices an "
                               "--on of their own",
                               part->product->name);

        spec->count *= part->count;
        part->count = 1;
    }
    return true;
}

bool machines_add(Machines *machines, const char *text, Error *err) {
    if (machines->spec_count == MACHINE_SPECS_MAX)
        return usage_error(err, "it is given over %d times; count like machines, as in 4x2xL4",
                           MACHINE_SPECS_MAX);

    MachineSpec spec = {.count = 1};
    do {
        Text part = {text, strcspn(text, "+")};
        if (!read_part(part, &spec, err)) return false;
        text += part.length;
    } while (*text++ == '+');

    if (!settle_unified(&spec, err)) return false;
    machines->specs[machines->spec_count++] = spec;
    return true;
}

void machine_spec_write(const MachineSpec *spec, Buffer *out) {
    bool counts_machines = spec->count > 1;
    if (counts_machines) buffer_format(out, "%ux", spec->count);

    for (uint32_t i = 0; i < spec->part_count; i++) {
        const MachinePart *part = &spec->parts[i];
        bool needs_count = i == 0 && counts_machines && part->product->kind != DEVICE_UNIFIED;

        if (i > 0) buffer_add_char(out, '+');
        if (part->count > 1 || needs_count) buffer_format(out, "%ux", part->count);
        buffer_format(out, "%s%s%s", part->product->name, part->free_text[0] ? ":" : "",
                      part->free_text);
    }
}

/* Any GPU is worth more than any CPU. */
static bool is_better(const MachinePart *a, const MachinePart *b) {
    bool a_is_cpu = a->product->kind == DEVICE_CPU;
    bool b_is_cpu = b->product->kind == DEVICE_CPU;
    return a_is_cpu == b_is_cpu ? a->bytes > b->bytes : b_is_cpu;
}

/* A lone machine takes more cards. Otherwise there are more machines, the last one part full. */
const Product *machines_grow(Machines *machines, uint32_t count) {
    MachineSpec *spec = machines->specs;
    MachinePart *part = spec->parts;

    for (MachineSpec *other = spec; other < machines->specs + machines->spec_count; other++) {
        for (uint32_t i = 0; i < other->part_count; i++) {
            if (!is_better(&other->parts[i], part)) continue;
            spec = other;
            part = &other->parts[i];
        }
    }

    if (spec->count == 1 && part->product->kind == DEVICE_GPU) {
        part->count += count;
        return part->product;
    }

    uint32_t left_over = count % part->count;
    spec->count += count / part->count;
    if (left_over == 0) return part->product;
    if (machines->spec_count == MACHINE_SPECS_MAX) return NULL;

    MachineSpec *rest = &machines->specs[machines->spec_count++];
    *rest = (MachineSpec){.count = 1, .parts = {*part}, .part_count = 1};
    rest->parts[0].count = left_over;
    return part->product;
}
