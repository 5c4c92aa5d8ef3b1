// The tower of Qwen3-VL and Qwen3.5, which reads a whole image of any shape at once.
//
// An input row is a patch's learned position, stretched to the image by inputs.c, and then its
// pixels. An output row is a token's embedding, and then what each tap adds to a language layer.
#include <math.h>

#include "models/vision/tower.h"

// The first half of a head's pairs turn with the patch's row, and the second with its column.
static rope add_rotation(tower *self) {
    int head_size = self->config->width / self->config->heads, each = head_size / 4;
    rope_table table;
    for (int pair = 0; pair < 2 * each; pair++) {
        table.frequencies[pair] = pow(self->config->rope_base, -(double)(pair % each) / each);
        table.axes[pair] = (uint8_t)(pair / each);
    }
    return plan_add_rotation(&self->builder,
                             (rope){ROPE_HALVES, head_size, table.frequencies, 1, table.axes});
}

static void add_embedding(tower *self, vision_model *eyes) {
    const vision_config *config = self->config;
    int positions = config->table_side * config->table_side;
    float *values;
    eyes->position_table =
        tower_copy(self, tower_take(self, VISION_POSITIONS, config->width, positions), &values);
    self->residual = plan_add_buffer(&self->builder, config->width); // PLAN_INPUT_BUFFER
    self->builder.built.more_inputs = plan_add_buffer(&self->builder, tower_patch_columns(config));
    tower_add_patches(self, self->builder.built.more_inputs);
}

// Keeps a copy of the residual after each tapped layer.
static void add_layers(tower *self, plan_buffer *tapped) {
    const vision_config *config = self->config;
    for (int tap = 0; self->layer < config->layers && settings_ok(self->source); self->layer++) {
        tower_add_layer(self);
        if (tap == config->tap_count || config->taps[tap] != self->layer)
            continue;
        tapped[tap] = plan_add_buffer(&self->builder, config->width);
        plan_add_combine(
            &self->builder,
            (combine_op){COMBINE_STORE, {self->residual}, {tapped[tap++]}, config->width});
    }
}

typedef struct merging {
    plan_buffer joined; // a token's patches, side by side
    plan_buffer output;
    int joined_width;
    int text_width;
} merging;

// The roles of its two matrices follow each other.
static void add_merger(tower *self, const merging *with, vision_role first, int slice) {
    tower_add_project(self, (tower_matrix){first, with->joined_width, with->joined_width},
                      (project_op){.input = with->joined,
                                   .output = self->hidden,
                                   .curve = self->config->projector_curve});
    tower_add_project(self, (tower_matrix){first + 1, with->joined_width, with->text_width},
                      (project_op){.input = self->hidden,
                                   .output = with->output,
                                   .output_column = slice * with->text_width});
}

// The last layer's patches are normed one by one, and a tap's once they are joined.
static plan_buffer add_mergers(tower *self, const plan_buffer *tapped) {
    const vision_config *config = self->config;
    merging with = {.joined_width = config->width * config->shuffle * config->shuffle};
    with.text_width = tower_count_rows(self, VISION_PROJECTOR_SECOND, with.joined_width);
    with.joined = plan_add_buffer(&self->builder, with.joined_width);
    with.output = plan_add_buffer(&self->builder, (1 + config->tap_count) * with.text_width);
    plan_widen_buffer(&self->builder, self->hidden, with.joined_width);

    tower_add_norm(self, VISION_LAST_NORM, self->residual, self->residual);
    plan_add_join_rows(&self->builder, self->residual, with.joined);
    add_merger(self, &with, VISION_PROJECTOR_FIRST, 0);
    for (int tap = 0; tap < config->tap_count; tap++) {
        self->layer = settings_are_gguf(self->source) ? config->taps[tap] : tap;
        plan_add_join_rows(&self->builder, tapped[tap], with.joined);
        tower_add_norm(self, VISION_TAP_NORM, with.joined, with.joined);
        add_merger(self, &with, VISION_TAP_FIRST, 1 + tap);
    }
    return with.output;
}

void vision_build_qwen(const model_settings *source, vision_model *eyes) {
    const vision_config *config = &eyes->config;
    const tiling_rule *rule = &config->tiling;
    tower self = {.source = source, .config = config, .builder.built.is_encoder = true};
    eyes->most_tokens = rule->most_area / (rule->tile_size * rule->tile_size);
    eyes->most_rows = eyes->most_tokens * config->shuffle * config->shuffle;
    plan_buffer tapped[VISION_MAX_TAPS] = {0};
    self.rotation = add_rotation(&self);
    add_embedding(&self, eyes);
    tower_begin_layers(&self);
    add_layers(&self, tapped);
    plan_buffer last = add_mergers(&self, tapped);
    plan_builder_finish(&self.builder, last, &eyes->tower, source->error);
}
