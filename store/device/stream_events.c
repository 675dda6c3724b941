#include "device/stream_events.h"

#include "device/runtime.h"

struct stream_event {
    int device;
    void *stream;
    struct device_event *event;
};

static bool is_recorded(const struct stream_events *events, const struct location *location) {
    const struct stream_event *recorded = buffer_items(&events->list, struct stream_event);
    for (size_t i = 0; i < buffer_count(&events->list, struct stream_event); i++) {
        if (recorded[i].device == location->device && recorded[i].stream == location->stream) {
            return true;
        }
    }
    return false;
}

cairn_status stream_events_record(struct stream_events *events, const cairn_state *state,
                                  cairn_error *error) {
    events->device = NO_DEVICE;
    for (size_t i = 0; i < state_count(state); i++) {
        const struct entry *entry = &state_entries(state)[i];
        const struct location *at = &entry->location;
        if (at->memory != CAIRN_CUDA || entry->bytes == 0 || is_recorded(events, at)) continue;
        struct stream_event recorded = {at->device, at->stream, NULL};
        cairn_status status = device_event_record(at->device, at->stream, &recorded.event, error);
        if (status != CAIRN_OK) return status;
        put_bytes(&events->list, &recorded, sizeof recorded);
        if (events->list.failed) {
            device_event_free(recorded.event);
            return fail_memory(error);
        }
        events->device = at->device;
    }
    return CAIRN_OK;
}

cairn_status stream_events_wait(const struct stream_events *events, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    size_t count = buffer_count(&events->list, struct stream_event);
    for (size_t i = 0; i < count && status == CAIRN_OK; i++) {
        status =
            device_event_wait(buffer_items(&events->list, struct stream_event)[i].event, error);
    }
    return status;
}

void stream_events_free(struct stream_events *events) {
    for (size_t i = 0; i < buffer_count(&events->list, struct stream_event); i++) {
        device_event_free(buffer_items(&events->list, struct stream_event)[i].event);
    }
    buffer_free(&events->list);
}
