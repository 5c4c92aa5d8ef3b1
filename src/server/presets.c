#include "server/presets.h"

#include <math.h>

static const presets *in_use;

presets presets_none(void) {
    return (presets){
        .temperature = NAN,
        .top_p = NAN,
        .min_p = NAN,
        .repeat_penalty = NAN,
        .presence_penalty = NAN,
        .frequency_penalty = NAN,
        .top_k = PRESET_UNSET,
        .repeat_last_n = PRESET_UNSET,
        .max_tokens = -1,
        .seed = -1,
    };
}

void presets_use(const presets *chosen) {
    in_use = chosen;
}

static void take_number(float preset, float *out) {
    if (!isnan(preset))
        *out = preset;
}

void presets_init_request(const brisk_engine *engine, brisk_request *out) {
    brisk_request_init(engine, out, sizeof *out);
    if (!in_use)
        return;
    take_number(in_use->temperature, &out->temperature);
    take_number(in_use->top_p, &out->top_p);
    take_number(in_use->min_p, &out->min_p);
    take_number(in_use->repeat_penalty, &out->repeat_penalty);
    take_number(in_use->presence_penalty, &out->presence_penalty);
    take_number(in_use->frequency_penalty, &out->frequency_penalty);
    if (in_use->top_k != PRESET_UNSET)
        out->top_k = in_use->top_k;
    if (in_use->repeat_last_n != PRESET_UNSET)
        out->repeat_last_n = in_use->repeat_last_n;
    if (in_use->seed >= 0)
        out->seed = (uint64_t)in_use->seed;
    out->max_tokens = in_use->max_tokens;
    out->keep_tokens = in_use->keep_tokens;
    out->min_moved_tokens = in_use->min_moved_tokens;
    out->recompute = in_use->recompute;
}
