#include "cli/command_table.h"

#include <limits.h>

#include "cli/commands.h"

const command command_table[] = {
    {"serve", "MODEL", "Serve a model through the OpenAI API", command_serve,
     OPTIONS_ENGINE | OPTIONS_SERVER | OPTIONS_VARIABLES, 0, 0, false, NULL},
    {"run", "MODEL [PROMPT] [-]", "Chat in the terminal, or answer one prompt or a pipe",
     command_run, OPTIONS_ENGINE | OPTIONS_CHAT, 0, INT_MAX, false, NULL},
    {"pull", "MODEL", "Download or update a model, and print its path", command_pull, 0, 0, 0,
     false, NULL},
    {"list", "", "List the downloaded models", command_list, 0, 0, 0, true, command_list_check},
    {"rm", "MODEL", "Delete a downloaded repository, or with :quant one of its GGUF files",
     command_rm, 0, 0, 0, false, NULL},
    {"tokenize", "MODEL", "Turn standard input into a JSON array of token ids", command_tokenize,
     OPTIONS_TOKENIZE, 0, 0, false, NULL},
    {"quantize", "MODEL TYPE OUT", "Write a model as a GGUF file of a TYPE such as Q8_0 or Q4_K_M",
     command_quantize, OPTIONS_QUANTIZE, 2, 2, false, NULL},
    {"perplexity", "MODEL -f FILE", "Measure how well a model predicts a text", command_perplexity,
     OPTIONS_ENGINE | OPTIONS_PERPLEXITY, 0, 0, false, NULL},
    {"bench", "[MODEL]", "Measure the speed of a model, or of a server", command_bench,
     OPTIONS_ENGINE | OPTIONS_BENCH, 0, 0, true, command_bench_check},
    {"doctor", "[MODEL]", "Measure this machine, and say what slows brisk down", command_doctor,
     OPTIONS_ENGINE | OPTIONS_SERVER | OPTIONS_DOCTOR, 0, 0, true, NULL},
    {NULL},
};
