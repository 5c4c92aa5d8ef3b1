#include "server/origins.h"

#include <stdio.h>
#include <strings.h>

#include "base/net.h"

enum { MAX_NAME = 256, MAX_ORIGIN = 2 * MAX_NAME };

// What follows the scheme, or NULL.
static const char *authority_of(const char *origin) {
    const char *mark = strstr(origin, "://");
    return mark && mark > origin ? mark + strlen("://") : NULL;
}

// Takes the port, the brackets and a last dot off HOST[:PORT]. False if that is not its form.
static bool name_of(const char *authority, char name[MAX_NAME]) {
    bool bracketed = *authority == '[';
    const char *start = authority + bracketed;
    size_t length = strcspn(start, bracketed ? "]" : ":");
    const char *rest = start + length;
    if (bracketed && *rest++ != ']')
        return false;
    if (*rest == ':')
        rest += 1 + strspn(rest + 1, "0123456789");
    length -= length > 0 && start[length - 1] == '.';
    snprintf(name, MAX_NAME, "%.*s", (int)length, start);
    return !*rest && length > 0 && length < MAX_NAME && !strpbrk(name, "/@?#\"' \t");
}

static bool ends_with(const char *text, const char *ending) {
    size_t length = strlen(text), tail = strlen(ending);
    return length >= tail && strcasecmp(text + length - tail, ending) == 0;
}

// ---- Making the rules ----

// Browsers send neither a last slash nor the scheme's own port.
static void shorten_origin(char *origin) {
    const char *usual_port = strncasecmp(origin, "https:", strlen("https:")) == 0 ? ":443"
                             : strncasecmp(origin, "http:", strlen("http:")) == 0 ? ":80"
                                                                                  : "";
    if (ends_with(origin, "/") && !ends_with(origin, "://"))
        origin[strlen(origin) - 1] = '\0';
    if (ends_with(origin, usual_port))
        origin[strlen(origin) - strlen(usual_port)] = '\0';
}

bool origins_allow(origin_rules *rules, const char *origin, brisk_error *error) {
    if (strcmp(origin, "localhost") == 0) // llama-server's word for the server's own pages
        return true;
    if (strcmp(origin, "*") == 0 || strcmp(origin, "null") == 0 || strcmp(origin, "file://") == 0)
        return name_list_add(&rules->origins, origin, error);
    char shortened[MAX_ORIGIN], name[MAX_NAME];
    snprintf(shortened, sizeof shortened, "%s", origin);
    shorten_origin(shortened);
    const char *authority = authority_of(shortened);
    if (!authority || !name_of(authority, name) || strchr(shortened, '*'))
        return error_field(error, "",
                           "'%.200s' is not an origin; give one such as http://localhost:3000, "
                           "with no path, or * for all",
                           origin);
    return name_list_add(&rules->origins, shortened, error) &&
           name_list_add(&rules->hosts, name, error);
}

bool origins_allow_host(origin_rules *rules, const char *host, brisk_error *error) {
    if (net_is_address(host))
        return true;
    char name[MAX_NAME];
    if (!name_of(host, name) || strchr(name + 1, '*') ||
        (name[0] == '*' && name[1] && name[1] != '.'))
        return error_field(error, "",
                           "'%.200s' is not a host's name; give one such as llm.example.com or "
                           "*.example.com, or * for all",
                           host);
    return name_list_add(&rules->hosts, name, error);
}

void origins_free(origin_rules *rules) {
    name_list_free(&rules->origins);
    name_list_free(&rules->hosts);
}

// ---- Applying them ----

static bool is_listed(const name_list *patterns, const char *text) {
    for (size_t i = 0; i < patterns->count; i++) {
        const char *pattern = patterns->names[i];
        if (*pattern == '*' ? ends_with(text, pattern + 1) : strcasecmp(text, pattern) == 0)
            return true;
    }
    return false;
}

bool origins_have(const origin_rules *rules, const char *origin) {
    return is_listed(&rules->origins, origin);
}

// No site can own these. The last two are how Docker's and Podman's containers name their host.
static bool is_local_name(const char *name) {
    return strcasecmp(name, "localhost") == 0 || ends_with(name, ".localhost") ||
           strcasecmp(name, "host.docker.internal") == 0 ||
           strcasecmp(name, "host.containers.internal") == 0;
}

bool origins_have_host(const origin_rules *rules, const char *host) {
    char name[MAX_NAME];
    return !rules->checks_hosts ||
           (name_of(host, name) &&
            (net_is_address(name) || is_local_name(name) || is_listed(&rules->hosts, name)));
}

bool origin_is_at(const char *origin, const char *host) {
    const char *authority = authority_of(origin);
    return authority && strcasecmp(authority, host) == 0;
}
