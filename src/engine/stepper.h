// One step: plan it, draft, run the model, and hand out the logits. The step thread owns it all.
#pragma once

#include "disk/disk_cache.h"
#include "engine/generation.h"
#include "engine/pacer.h"
#include "engine/picture_encoder.h"

typedef struct step_setup {
    const backend_class *class;
    const model *loaded;
    backend_config config;
    tower_setup tower;  // if the model has eyes
    disk_cache *disk;   // or NULL
    const model *draft; // or NULL
    double budget_seconds;
} step_setup;

typedef struct stepper {
    const step_setup *setup;
    backend *device;
    picture_encoder *encoder; // or NULL
    cache *pool;
    step_tools tools;
    pacer pace;
    double step_seconds; // of the last forward pass
    brisk_error failure;

    // Of this step.
    pick_rule *picks;
    draft_order *orders;
    generation **ended;
    int32_t ended_count;
} stepper;

// Close it whatever the result. The setup must outlive it.
bool stepper_open(stepper *self, const step_setup *setup);
void stepper_close(stepper *self);

typedef enum step_result {
    STEP_IDLE, // nothing could be computed
    STEP_DONE,
    STEP_FAILED, // the pages of the running sequences now hold anything
} step_result;

step_result stepper_run(stepper *self);
bool stepper_lost_device(const stepper *self);
