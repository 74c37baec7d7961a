#include <stdio.h>

#include "cluster/elastic/head/state.h"

MemberText members_describe(const Head *head, const Member *member) {
    MemberText out;
    snprintf(out.text, sizeof out.text, "machine %d (%s, %s)", (int)(member - head->members),
             member->host.text, member->address.text[0] ? member->address.text : "the head");
    return out;
}

Member *members_find(Head *head, const Route *route) {
    for (Member *member = head->members; member < head->members + LENDERS_MAX; member++)
        if (member->is_present && routes_match(&member->route, route)) return member;
    return NULL;
}

static void unseat(Head *head, Member *member, const char *reason, const Message *last_word) {
    log_warning("%s is out: %s", members_describe(head, member).text, reason);
    gate_send(&head->gate, &member->route, last_word);

    for (Answer *answer = head->answers; answer < head->answers + ANSWERS_MAX; answer++)
        if (answer->member == member) answer->member = NULL;

    placing_release(head, member);
    *member = (Member){0};
    head->member_count--;
}

void members_drop(Head *head, Member *member, const char *reason) {
    Error told;
    error_set(&told, ERROR_FAILED, "it dropped this machine: %s", reason);
    unseat(head, member, reason, &(Message){MESSAGE_DISMISSAL, .text = text_of(told.message)});
}

void members_expel(Head *head, Member *member, const char *reason) {
    unseat(head, member, reason, &(Message){MESSAGE_REFUSAL, .text = text_of(reason)});
}

/* A worker that has lost its connection is back before the head has missed it. */
static void drop_former_self(Head *head, uint64_t identity) {
    for (Member *member = head->members; member < head->members + LENDERS_MAX; member++)
        if (member->is_present && member->identity == identity)
            members_drop(head, member, "it connected anew");
}

/* A plan shows every device, and the head's machine may be two. */
static Member *find_seat(Head *head, const Hello *hello, Error *err) {
    if (hello->identity == head->options.own_identity) return &head->members[OWN_MEMBER];

    uint32_t device_count = 2 + chart_device_count(&hello->lender);
    Member *seat = NULL;

    for (Member *member = head->members + LENDERS_MAX - 1; member > head->members; member--) {
        if (member->is_present)
            device_count += chart_device_count(&member->lender);
        else
            seat = member;
    }
    if (seat && device_count <= DEVICES_MAX) return seat;

    error_set(err, ERROR_FAILED, "the cluster is full, with %u machines", head->member_count);
    return NULL;
}

static Member *choose_seat(Head *head, const Hello *hello, Error *err) {
    if (hello->version != PROTOCOL_VERSION) {
        error_set(err, ERROR_FAILED,
                  "the worker speaks version %u of the cluster protocol, and the head version %d; "
                  "run the head's release, snug " SNUG_VERSION ", on every machine",
                  hello->version, PROTOCOL_VERSION);
        return NULL;
    }

    drop_former_self(head, hello->identity);
    return find_seat(head, hello, err);
}

Member *members_admit(Head *head, const Arrival *arrival, const Hello *hello) {
    Name address = name_from(text_of(arrival->address ? arrival->address : ""));
    Error refusal;

    Member *member = choose_seat(head, hello, &refusal);
    if (!member) {
        log_warning("refused a worker at %s: %s", address.text, refusal.message);
        gate_send(&head->gate, &arrival->route,
                  &(Message){MESSAGE_REFUSAL, .text = text_of(refusal.message)});
        return NULL;
    }

    *member = (Member){
        .is_present = true,
        .route = arrival->route,
        .identity = hello->identity,
        .host = hello->host,
        .address = address,
        .device = hello->device,
        .lender = hello->lender,
        .stage = NO_STAGE,
    };
    head->member_count++;

    log_info("%s joined, and lends %s of %s", members_describe(head, member).text,
             size_text(member->lender.device_bytes).text, member->device.text);
    placing_welcome(head, member, &hello->held);
    return member;
}
