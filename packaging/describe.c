// Writes the manual page or a shell's completions from the program's own tables, at build time.
//
//     describe man|bash|zsh|fish FILE
#include "cli/command_table.h"
#include "cli/option_table.h"

static void put_escaped(const char *text, const char *specials) {
    for (; *text; text++)
        printf("%s%c", strchr(specials, *text) ? "\\" : "", *text);
}

static const option *next_option(const command *of, const option *entry) {
    entry = entry ? entry + 1 : option_table;
    while (entry->groups && !option_is_listed(entry, of->option_groups))
        entry++;
    return entry->groups ? entry : NULL;
}

// ---- The manual page ----

static void put_roff(const char *text) {
    fputs("\\&", stdout);
    for (; *text; text++)
        fputs(*text == '\\' ? "\\e" : *text == '-' ? "\\-" : (char[]){*text, '\0'}, stdout);
}

static void write_man_command(const command *each) {
    printf(".SS brisk %s %s\n", each->name, each->operands);
    put_roff(each->summary);
    puts(".");
    for (const option *entry = NULL; (entry = next_option(each, entry));) {
        fputs(".TP\n", stdout);
        for (int i = 0; i < option_listed_names(entry); i++) {
            printf("%s\\fB", i ? ", " : "");
            put_roff(entry->names[i]);
            fputs("\\fR", stdout);
        }
        fputs(" \\fI", stdout);
        put_roff(entry->value_name ? entry->value_name : "");
        puts("\\fR");
        put_roff(entry->help);
        putchar('\n');
    }
}

static void write_man(void) {
    puts(".TH BRISK 1 \"\" \"brisk " BRISK_VERSION "\"\n"
         ".SH NAME\nbrisk \\- run and serve language models\n"
         ".SH SYNOPSIS\n.B brisk\n.I COMMAND MODEL\n.RI [ OPTIONS ]\n"
         ".SH DESCRIPTION\n" MODEL_HELP
         "\nA hub name is downloaded on first use. Defaults are in brackets.\n"
         ".SH COMMANDS");
    for (const command *each = command_table; each->name; each++)
        write_man_command(each);
    puts(".SH ENVIRONMENT\n"
         ".TP\n.B HF_HOME\nholds the downloads and the access token [~/.cache/huggingface]\n"
         ".TP\n.B HF_TOKEN\nthe access token, for gated and private models\n"
         ".TP\n.B HF_HUB_OFFLINE\n1 uses only what has been downloaded\n"
         ".SH EXIT STATUS\n0, 1 for a failure, 2 for bad usage, or 130 for an interrupted answer.\n"
         ".SH SEE ALSO\nThe whole manual is in share/doc/brisk, under the prefix that brisk was "
         "installed to.");
}

// ---- Completions. Each offers commands, then options, and otherwise files. ----

static void write_bash(void) {
    fputs("_brisk() {\n    local word=${COMP_WORDS[COMP_CWORD]} known=\n"
          "    if [ \"$COMP_CWORD\" = 1 ]; then\n        known='",
          stdout);
    for (const command *each = command_table; each->name; each++)
        printf(" %s", each->name);
    puts("'\n    elif [[ $word == -* ]]; then\n        case ${COMP_WORDS[1]} in");
    for (const command *each = command_table; each->name; each++) {
        printf("        %s) known='", each->name);
        for (const option *entry = NULL; (entry = next_option(each, entry));)
            for (int i = 0; i < option_listed_names(entry); i++)
                printf(" %s", entry->names[i]);
        puts("' ;;");
    }
    puts("        esac\n    fi\n    mapfile -t COMPREPLY < <(compgen -W \"$known\" -- "
         "\"$word\")\n}\n"
         "complete -o default -F _brisk brisk");
}

static void put_zsh_item(const char *name, const char *help) {
    printf("        \"%s:", name);
    put_escaped(help, "\"$`\\");
    puts("\"");
}

static void write_zsh(void) {
    puts("#compdef brisk\nlocal -a known\nif (( CURRENT == 2 )); then\n    known=(");
    for (const command *each = command_table; each->name; each++)
        put_zsh_item(each->name, each->summary);
    puts("    )\n    _describe command known\nelif [[ $PREFIX == -* ]]; then\n    case $words[2] "
         "in");
    for (const command *each = command_table; each->name; each++) {
        printf("    %s) known=(\n", each->name);
        for (const option *entry = NULL; (entry = next_option(each, entry));)
            for (int i = 0; i < option_listed_names(entry); i++)
                put_zsh_item(entry->names[i], entry->help);
        puts("    ) ;;");
    }
    puts("    esac\n    _describe option known\nelse\n    _files\nfi");
}

static void put_fish_help(const char *help) {
    fputs(" -d '", stdout);
    put_escaped(help, "'\\");
    puts("'");
}

static void write_fish(void) {
    for (const command *each = command_table; each->name; each++) {
        printf("complete -c brisk -f -n __fish_use_subcommand -a %s", each->name);
        put_fish_help(each->summary);
        for (const option *entry = NULL; (entry = next_option(each, entry));) {
            printf("complete -c brisk -n '__fish_seen_subcommand_from %s'%s", each->name,
                   entry->value_name ? " -r" : "");
            for (int i = 0; i < option_listed_names(entry); i++) {
                const char *name = entry->names[i];
                printf(" %s %s",
                       name[1] == '-' ? "-l"
                       : name[2]      ? "-o"
                                      : "-s",
                       name + strspn(name, "-"));
            }
            put_fish_help(entry->help);
        }
    }
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*write)(void);
    } FORMS[] = {
        {"man", write_man}, {"bash", write_bash}, {"zsh", write_zsh}, {"fish", write_fish}};
    for (size_t i = 0; count == 3 && i < COUNT_OF(FORMS); i++) {
        if (strcmp(arguments[1], FORMS[i].name) == 0 && freopen(arguments[2], "w", stdout)) {
            FORMS[i].write();
            return fclose(stdout) != 0;
        }
    }
    fputs("usage: describe man|bash|zsh|fish FILE, where FILE can be written\n", stderr);
    return 2;
}
