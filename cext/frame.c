#include "frame.h"

static bool is_utf8(const uint8_t *at, size_t size) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    for (const uint8_t *end = at + size; at < end;) {
        uint8_t lead = *at++;
        if (lead < 0x80) continue;
        if (lead < 0xC0 || lead > 0xF4) return false;
        int more = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
        if (end - at < more) return false;
        uint32_t point = lead & (0x3Fu >> more);
        for (int i = 0; i < more; i++, at++) {
            if ((*at & 0xC0) != 0x80) return false;
            point = point << 6 | (*at & 0x3Fu);
        }
        if (point < least[more] || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF)) return false;
    }
    return true;
}

bool th_frames_hold_slowly(const uint8_t *at, size_t size, uint32_t count) {
    const uint8_t *end = at + size, *kind = NULL;
    th_frame frame = {0};
    for (; count > 0; count--) {
        if (!(at = th_frame_parse(at, end, &frame)) || frame.size > TH_FRAME_SIZE_MAX) return false;
        if (frame.kind != kind && !is_utf8(frame.kind, frame.kind_size)) return false;
        kind = frame.kind;
    }
    return at == end;
}

/* Returns the index of the first run whose frames do not hold, or `count`. */
size_t th_check_runs(const th_run *runs, size_t count, uint8_t **sources) {
    size_t i = 0;
    while (i < count && th_frames_hold(sources[runs[i].source] + runs[i].position, runs[i].raw, runs[i].count)) i++;
    return i;
}
