#include "disk/identity.h"

#include <xxhash.h>

#include "base/region.h"

enum { DIGEST_CHUNK = 16 << 20 };

// File times are coarse, so a file changed this recently could change again and keep its time.
static const int64_t SETTLING_NANOSECONDS = 2000000000;

#define ADD_NUMBERS(key, ...)                                                                      \
    add_bytes(key, (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}))

static void add_bytes(disk_key *key, const void *bytes, size_t size) {
    *key = disk_key_after(key, bytes, size);
}

static void add_text(disk_key *key, const char *text) {
    add_bytes(key, text, strlen(text));
}

// ---- Files ----

static disk_key digest_content(const file_map *file) {
    disk_key digest = {{0}};
    for (size_t done = 0; done < file->size; done += DIGEST_CHUNK) {
        size_t size = MIN(file->size - done, DIGEST_CHUNK);
        XXH128_hash_t part = XXH3_128bits(file->data + done, size);
        add_bytes(&digest, &part, sizeof part);
        region_evict(file->data + done, size);
    }
    return digest;
}

static void add_file(disk_key *key, shelf *memory, const file_map *file) {
    uint64_t facts[] = {file->device, file->inode, file->size, (uint64_t)file->changed};
    disk_key name = {{0}};
    add_text(&name, "file");
    add_bytes(&name, facts, sizeof facts);
    int64_t now = file_time_now();
    disk_key digest;
    if (!shelf_touch(memory, &name, sizeof digest, now) ||
        !shelf_get(memory, &name, &digest, sizeof digest)) {
        digest = digest_content(file);
        if (now - file->changed > SETTLING_NANOSECONDS)
            shelf_put(memory, &name, &digest, sizeof digest, now);
    }
    add_bytes(key, &digest, sizeof digest);
}

// ---- The plan, which has whatever came from settings and from quantising on load ----

static void add_tensor(disk_key *key, const tensor *source) {
    add_text(key, source ? source->name : "");
    if (source)
        ADD_NUMBERS(key, source->type);
}

static void add_norm(disk_key *key, const rms_norm *norm) {
    add_tensor(key, norm->weight);
    ADD_NUMBERS(key, norm->epsilon);
}

static void add_project(disk_key *key, const project_op *project) {
    ADD_NUMBERS(key, project->input, project->output, project->matrix_count, project->ending,
                project->curve, project->output_column, project->adapter);
    add_norm(key, &project->norm);
    for (int i = 0; i < project->matrix_count; i++) {
        add_tensor(key, project->matrices[i]);
        add_tensor(key, project->biases[i]);
        if (project->adapter) // its files are not the model's
            add_bytes(key, project->matrices[i]->data, tensor_size(project->matrices[i]));
    }
}

static void add_attend(disk_key *key, const attend_op *attend) {
    const rope *rotation = &attend->rotation;
    ADD_NUMBERS(key, attend->input, attend->output, attend->kv_layer, attend->heads,
                attend->kv_heads, attend->head_size, attend->scale, attend->window,
                rotation->layout, rotation->magnitude, attend->borrows);
    if (rotation->dims > 0)
        add_bytes(key, rotation->frequencies, rotation->dims / 2 * sizeof *rotation->frequencies);
    if (rotation->axes)
        add_bytes(key, rotation->axes, rotation->dims / 2);
    add_norm(key, &attend->query_norm);
    add_norm(key, &attend->key_norm);
}

static void add_combine(disk_key *key, const combine_op *combine) {
    ADD_NUMBERS(key, combine->kind, combine->input.first, combine->output.first, combine->width,
                combine->norm_width, combine->curve, combine->input_scale, combine->output_scale);
    add_norm(key, &combine->norm);
}

static void add_experts(disk_key *key, const experts_op *experts) {
    ADD_NUMBERS(key, experts->chosen, experts->weighs_all, experts->curve, experts->limit);
    add_norm(key, &experts->norm);
    add_tensor(key, experts->gates);
    add_tensor(key, experts->ups);
    add_tensor(key, experts->downs);
}

static void add_op(disk_key *key, const op *step) {
    ADD_NUMBERS(key, step->kind);
    switch (step->kind) {
    case OP_EMBED:
        add_tensor(key, step->embed.table);
        ADD_NUMBERS(key, step->embed.scale);
        break;
    case OP_PROJECT:
        add_project(key, &step->project);
        break;
    case OP_ATTEND:
        add_attend(key, &step->attend);
        break;
    case OP_LAYER_NORM:
        add_norm(key, &(rms_norm){step->layer_norm.weight, step->layer_norm.epsilon});
        break;
    case OP_COMBINE:
        add_combine(key, &step->combine);
        break;
    case OP_EXPERTS:
        add_experts(key, &step->experts);
        break;
    case OP_RECUR:
        ADD_NUMBERS(key, step->recur.key_heads, step->recur.key_size, step->recur.value_size);
        add_norm(key, &step->recur.norm);
        break;
    case OP_KEEP_OUTPUTS:
    case OP_JOIN_ROWS:
        break;
    }
}

void identity_add_plan(disk_key *key, shelf *memory, const store *files, const plan *forward,
                       const backend *device) {
    add_text(key, device->class->device);
    add_text(key, device->kernels);
    size_t count;
    const file_map *maps = store_files(files, &count);
    for (size_t i = 0; i < count; i++)
        add_file(key, memory, &maps[i]);
    for (int i = 0; i < forward->op_count; i++)
        add_op(key, &forward->ops[i]);
}

disk_key identity_key(shelf *memory, const store *files, const plan *forward, const backend *device,
                      const backend_config *config) {
    disk_key key = {{0}};
    ADD_NUMBERS(&key, KV_ARITHMETIC_VERSION, KV_PAGE_TOKENS, config->key_type, config->value_type,
                config->cpu_layers, config->cpu_expert_layers);
    identity_add_plan(&key, memory, files, forward, device);
    return key;
}
