// Opens a model and prints what was made of it, as JSON.
//
//     model_info MODEL [MIX]
#include <stdio.h>

#include "models/model.h"

static void print_ops(const plan *forward) {
    static const char *const KINDS[] = {"embed", "project", "attend", "keep_outputs"};
    printf("\"ops\": [");
    for (int i = 0; i < forward->op_count; i++)
        printf("%s\"%s\"", i ? ", " : "", KINDS[forward->ops[i].kind]);
    printf("], \"windows\": [");
    for (const op *step = forward->ops; step < forward->ops + forward->op_count; step++)
        if (step->kind == OP_ATTEND)
            printf("%s%d", step->attend.kv_layer ? ", " : "", step->attend.window);
    printf("]");
}

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    brisk_error error;
    model *loaded = model_open(argv[1], &(model_options){.quant = argv[2]}, &error);
    if (!loaded) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const sampling_defaults *sampling = &loaded->sampling;
    printf("{\"family\": \"%s\", \"context\": %d, \"parameters\": %lld, ", loaded->family,
           loaded->trained_context_tokens, (long long)loaded->parameter_count);
    printf("\"sampling\": [%g, %d, %g, %g, %g], ", sampling->temperature, sampling->top_k,
           sampling->top_p, sampling->min_p, sampling->repeat_penalty);
    print_ops(&loaded->forward);
    printf("}\n");
    model_close(loaded);
    return 0;
}
