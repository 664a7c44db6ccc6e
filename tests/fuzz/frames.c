/* Frames that parse must lie within their bytes, and pack into bytes that parse the same. Both hashes must agree. */
#include "input.h"

static void check_repacking(const th_frame *frame, int64_t time_before) {
    uint8_t *packed = malloc(frame->size + frame->kind_size + TH_FRAME_OVERHEAD_MAX);
    const uint8_t *end = th_frame_pack(packed, frame, time_before, true);
    th_frame again = {.time = time_before};
    assert(th_frame_parse(packed, end, &again) == end);
    assert(again.time == frame->time && th_kind_is(&again, frame->kind, frame->kind_size));
    assert(again.size == frame->size && memcmp(again.data, frame->data, frame->size) == 0);
    free(packed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *at = data, *end = data + size, *next;
    th_frame frame = {0};
    uint32_t count = 0;
    for (int64_t before = 0; (next = th_frame_parse(at, end, &frame)); before = frame.time, at = next, count++) {
        assert(next > at && next <= end && frame.data + frame.size == next);
        assert(frame.kind > data && frame.kind + frame.kind_size <= frame.data);
        assert(frame.time >= TH_TIME_MIN && frame.time <= TH_TIME_MAX);
        check_repacking(&frame, before);
    }
    if (th_frames_hold(data, size, count)) assert(at == end);
    assert(th_frames_hold(data, size, 1) == th_frames_hold_slowly(data, size, 1));
    assert(!th_frames_hold(data, size, count + 1));
    assert(count == 0 || !th_frames_hold(data, size, count - 1));
    assert(th_xxh3(data, size) == th_xxh3_portable(data, size));
    if (size >= 42) assert(th_xxh3_header(data, th_load(data + 34, 8)) == th_xxh3(data, 42));
    return 0;
}
