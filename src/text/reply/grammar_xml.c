// The grammar of arguments in XML. A string is bare there, so its rules are written here; any other
// value is JSON, and gets a schema's usual rules.
#include <json-c/linkhash.h>
#include <stdio.h>

#include "base/json_parse.h"
#include "grammar/grammar.h"
#include "grammar/schema.h"
#include "text/reply/grammar_rules.h"

// A string whose length is counted cannot hold '<', as it would have to be told from the closing
// tag. That is worse than passing over a loose bound, where the tool allows it.
enum { LOOSE_LENGTH = 1024, MAX_CHOICES = 4096, MAX_DEPTH = 32 };
// For all of a request's tools. A unit is a member that is copied, or a listed value.
// The schema compiler may go over a tool's whole schema again for each argument.
enum { MAX_XML_WORK = 1 << 20, WORK_PER_CHOICE = 16, VALUES_PER_UNIT = 8 };
enum { BARE_TYPES = TYPE_STRING | TYPE_BOOLEAN | TYPE_NULL };

#define CLOSING "\"\\n" TAG_PARAMETER_END "\""

typedef struct xml_job {
    const tool *called;
    const char *rule;
    const char *key; // of the argument in hand; NULL before the first
    buffer line;     // the rule's definition, which is written after those that it needs
    size_t choice_count;
    // Text that looks like JSON is read as JSON, so a free string gets round a keyword that narrows
    // the argument's other types.
    bool has_free_string;
    const char *narrowing;
    size_t *work; // as in a schema_job
    size_t *xml_work;
    size_t work_per_compiling;
    buffer *out;
    buffer *relaxed;
    brisk_error *error;
} xml_job;

static bool pass_over(xml_job *job, const char *keyword) {
    const char *under = job->key ? "/properties/" : "", *key = job->key ? job->key : "";
    if (job->called->strict)
        return error_set(job->error, BRISK_INVALID_ARGUMENT,
                         "%s at #%s%s cannot be enforced in this model's XML tool calls; remove "
                         "it, or turn strict off",
                         keyword, under, key);
    buffer_printf(job->relaxed, "%s%s at #%s%s", job->relaxed->length ? ", " : "", keyword, under,
                  key);
    return true;
}

static bool pass_over_any(xml_job *job, json_object *schema, const char *const *keywords) {
    for (; *keywords; keywords++)
        if (member_of(schema, *keywords) && !pass_over(job, *keywords))
            return false;
    return true;
}

// ---- Values. Each choice comes with its closing tag. ----

static void start_choice(xml_job *job) {
    if (!job->line.failed && job->line.data[job->line.length - 1] != '(')
        buffer_append_text(&job->line, " | ");
}

static void add_word(xml_job *job, const char *text, size_t length) {
    start_choice(job);
    gbnf_write_literal(text, length, &job->line);
    buffer_append_text(&job->line, " " CLOSING);
}

static void add_constant(xml_job *job, json_object *value) {
    size_t length = 0;
    const char *text = json_text(value, JSON_C_TO_STRING_PLAIN, &length);
    if (json_object_is_type(value, json_type_string))
        add_word(job, json_object_get_string(value), (size_t)json_object_get_string_len(value));
    else if (text)
        add_word(job, text, length);
    job->line.failed |= !text;
}

// The schema's grammar for JSON, which knows all its keywords. NULL after an error.
static grammar *compile_as_json(xml_job *job, json_object *schema) {
    *job->xml_work += job->work_per_compiling;
    buffer text = {0};
    schema_job whole = {
        schema, job->called->parameters, "root", job->called->strict, job->relaxed, job->work};
    grammar *rules = schema_write_rules(&whole, &text, job->error)
                         ? grammar_parse(text.data, text.length, job->error)
                         : NULL;
    buffer_free(&text);
    if (!rules)
        error_prefix(job->error, "parameter \"%.60s\"", job->key);
    return rules;
}

// The grammar may spell a value in several ways, but spells it this way if it allows it at all.
static void add_if_allowed(xml_job *job, const grammar *rules, json_object *value) {
    size_t length = 0;
    const char *text =
        json_text(value, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE, &length);
    matcher *place = text ? matcher_new(rules) : NULL;
    job->line.failed |= !place;
    if (place && matcher_advance(place, text, length) && matcher_can_end(place))
        add_constant(job, value);
    brisk_error failure;
    job->line.failed |=
        place && !matcher_check(place, &failure) && failure.status == BRISK_OUT_OF_MEMORY;
    matcher_free(place);
}

// Those of its `const` or its `enum` that the keywords beside them allow too.
static bool add_listed(xml_job *job, json_object *given, json_object *schema) {
    grammar *rules = compile_as_json(job, given);
    if (!rules)
        return false;
    json_object *listed = member_of(schema, "enum"), *only;
    if (json_object_object_get_ex(schema, "const", &only))
        add_constant(job, only);
    else
        for (size_t i = 0; i < item_count(listed); i++)
            add_if_allowed(job, rules, json_object_array_get_idx(listed, i));
    grammar_free(rules);
    return true;
}

static bool add_string(xml_job *job, json_object *schema) {
    static const char *const unenforced[] = {"pattern", "format", "allOf", "not",
                                             "if",      "$ref",   NULL};
    json_object *bound = member_of(schema, "maxLength");
    int least = MAX(json_object_get_int(member_of(schema, "minLength")), 0);
    int most = json_object_get_int(bound);
    bool is_loose = !job->called->strict && (!bound || most > LOOSE_LENGTH);
    if (bound && most < least)
        return error_set(job->error, BRISK_INVALID_ARGUMENT,
                         "maxLength at #/properties/%s allows no string", job->key);
    job->has_free_string = true;
    start_choice(job);
    if (bound && !is_loose)
        buffer_printf(&job->line, "[^<]{%d,%d} " CLOSING, least, most);
    else if (least > 0 && !is_loose) // one more, since a last line break belongs to the tag
        buffer_printf(&job->line, "[^<]{%ld} " XML_STRING_RULE "-0", least + 1L);
    else
        buffer_append_text(&job->line, XML_STRING_RULE "-0");
    return pass_over_any(job, schema, unenforced) &&
           (!is_loose ||
            pass_over_any(job, schema, (const char *const[]){"minLength", "maxLength", NULL}));
}

static bool add_json(xml_job *job, json_object *schema, unsigned types) {
    char rule[2 * RULE_NAME_SIZE];
    snprintf(rule, sizeof rule, "%s%zu-json", job->rule, job->choice_count);
    start_choice(job);
    buffer_printf(&job->line, "%s " CLOSING, rule);
    // Templates print these as Python does.
    if (types == TYPE_NULL)
        add_word(job, "None", 4);
    if (types == TYPE_BOOLEAN && !member_of(schema, "allOf") && !member_of(schema, "not")) {
        add_word(job, "True", 4);
        add_word(job, "False", 5);
    }
    *job->xml_work += job->work_per_compiling;
    schema_job value = {schema,   job->called->parameters, rule, job->called->strict, job->relaxed,
                        job->work};
    return schema_write_rules(&value, job->out, job->error) ||
           error_prefix(job->error, "parameter \"%.60s\"", job->key);
}

static bool add_value(xml_job *job, json_object *given, int depth);

static bool add_each_type(xml_job *job, json_object *schema, json_object *types, int depth) {
    bool added = true;
    for (size_t i = 0; added && i < item_count(types); i++) {
        *job->xml_work += (size_t)json_object_object_length(schema);
        json_object *narrowed = copy_members(schema);
        added = put_member(narrowed, "type", json_object_get(json_object_array_get_idx(types, i)))
                    ? add_value(job, narrowed, depth + 1)
                    : error_no_memory(job->error);
        json_object_put(narrowed);
    }
    return added;
}

static bool pass_over_beside(xml_job *job, json_object *schema) {
    static const char *const beside[] = {"pattern", "format", "minLength", "maxLength",
                                         "allOf",   "not",    NULL};
    return pass_over_any(job, schema, beside);
}

static bool add_each_choice(xml_job *job, json_object *schema, json_object *choices, int depth) {
    for (size_t i = 0; i < item_count(choices); i++)
        if (!add_value(job, json_object_array_get_idx(choices, i), depth + 1))
            return false;
    return pass_over_beside(job, schema);
}

static void note_narrowing(xml_job *job, json_object *schema) {
    // clang-format off
    static const char *const keywords[] = {
        "enum", "const", "anyOf", "oneOf", "allOf", "minimum", "maximum", "exclusiveMinimum",
        "exclusiveMaximum", "items", "prefixItems", "minItems", "maxItems", "properties",
        "required", "propertyNames", "patternProperties"};
    // clang-format on
    for (size_t i = 0; !job->narrowing && i < COUNT_OF(keywords); i++)
        if (member_of(schema, keywords[i]))
            job->narrowing = keywords[i];
    if (!job->narrowing &&
        json_object_is_type(member_of(schema, "additionalProperties"), json_type_object))
        job->narrowing = "additionalProperties";
}

static bool check_size(xml_job *job, int depth) {
    bool is_small = depth <= MAX_DEPTH && *job->xml_work <= MAX_XML_WORK &&
                    ++job->choice_count <= MAX_CHOICES &&
                    job->out->length + job->line.length <= GRAMMAR_MAX_BYTES;
    return is_small || error_set(job->error, BRISK_INVALID_ARGUMENT,
                                 "the schema has too many choices, at #/properties/%s", job->key);
}

static bool add_value(xml_job *job, json_object *given, int depth) {
    json_object *root = job->called->parameters, *schema = schema_resolve(given, root);
    json_object *listed = member_of(schema, "enum"), *choices = member_of(schema, "anyOf");
    *job->xml_work += WORK_PER_CHOICE + item_count(listed);
    if (!check_size(job, depth))
        return false;
    unsigned types = schema_types(schema, root);
    if (types & ~BARE_TYPES && !(types & BARE_TYPES && item_count(choices) > 0))
        note_narrowing(job, schema);
    if (!(types & BARE_TYPES))
        return add_json(job, given, types);
    if (json_object_object_get_ex(schema, "const", NULL) || item_count(listed) > 0)
        return add_listed(job, given, schema);
    if (given != schema && !pass_over_beside(job, given))
        return false;
    if (item_count(choices) > 0)
        return add_each_choice(job, schema, choices, depth);
    if (item_count(member_of(schema, "type")) > 0)
        return add_each_type(job, schema, member_of(schema, "type"), depth);
    if (!(types & TYPE_STRING))
        return add_json(job, given, types);
    return add_string(job, schema) && (!member_of(schema, "oneOf") || pass_over(job, "oneOf"));
}

// ---- Arguments ----

static bool add_argument(xml_job *job, const char *key, json_object *schema, bool is_required) {
    job->key = key;
    job->has_free_string = false;
    job->narrowing = NULL;
    if (!*key || strpbrk(key, ">\n") || strlen(key) > TOOL_NAME_MAX)
        return error_set(job->error, BRISK_INVALID_ARGUMENT,
                         "\"%.60s\" cannot name a parameter in this model's XML tool calls", key);
    buffer_append_text(&job->line, " (\"" TAG_PARAMETER "\" ");
    gbnf_write_literal(key, strlen(key), &job->line);
    buffer_append_text(&job->line, " \">\\n\" (");
    bool added = add_value(job, schema, 0);
    buffer_printf(&job->line, ") \"\\n\")%s", is_required ? "" : "?");
    return added && (!job->has_free_string || !job->narrowing || pass_over(job, job->narrowing));
}

// The names as an object's keys, in order and each once. NULL without memory.
static json_object *name_set(json_object *names) {
    json_object *set = json_object_new_object();
    for (size_t i = 0; set && i < item_count(names); i++) {
        json_object *name = json_object_array_get_idx(names, i);
        if (json_object_is_type(name, json_type_string) &&
            json_object_object_add(set, json_object_get_string(name), NULL) != 0) {
            json_object_put(set);
            return NULL;
        }
    }
    return set;
}

static bool add_declared(xml_job *job, json_object *properties, json_object *required) {
    if (!json_object_is_type(properties, json_type_object))
        return true;
    json_object_object_foreach(properties, key, value) {
        bool is_banned =
            json_object_is_type(value, json_type_boolean) && !json_object_get_boolean(value);
        if (!is_banned &&
            !add_argument(job, key, value, json_object_object_get_ex(required, key, NULL)))
            return false;
    }
    return true;
}

static bool add_undeclared(xml_job *job, json_object *properties, json_object *required) {
    json_object_iter name;
    json_object_object_foreachC(required, name) {
        if (!member_of(properties, name.key) &&
            !add_argument(job, name.key, tool_parameter(job->called, name.key), true))
            return false;
    }
    return true;
}

static bool add_arguments(xml_job *job, json_object *schema) {
    json_object *properties = member_of(schema, "properties");
    json_object *required = name_set(member_of(schema, "required"));
    if (!required)
        return error_no_memory(job->error);
    bool added =
        add_declared(job, properties, required) && add_undeclared(job, properties, required);
    json_object_put(required);
    return added;
}

bool write_xml_arguments(reply_form *form, const tool *called, const char *rule, buffer *relaxed,
                         brisk_error *error) {
    static const char *const unenforced[] = {"anyOf",
                                             "oneOf",
                                             "allOf",
                                             "not",
                                             "if",
                                             "enum",
                                             "const",
                                             "$ref",
                                             "minProperties",
                                             "maxProperties",
                                             "patternProperties",
                                             "propertyNames",
                                             "dependentRequired",
                                             "dependentSchemas",
                                             "dependencies",
                                             NULL};
    buffer *out = &form->grammar;
    xml_job job = {.called = called,
                   .rule = rule,
                   .work = &form->schema_work,
                   .xml_work = &form->xml_work,
                   .work_per_compiling = value_count(called->parameters) / VALUES_PER_UNIT,
                   .out = out,
                   .relaxed = relaxed,
                   .error = error};
    json_object *schema = schema_resolve(called->parameters, called->parameters);
    buffer_printf(&job.line, "%s ::= \"\"", rule);
    bool written = pass_over_any(&job, schema, unenforced) && add_arguments(&job, schema);
    buffer_append_char(&job.line, '\n');
    out->failed |= job.line.failed;
    if (!job.line.failed)
        buffer_append(out, job.line.data, job.line.length);
    buffer_free(&job.line);
    return written;
}
