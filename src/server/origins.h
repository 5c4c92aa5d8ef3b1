// Which web pages may use the server, and by which names it may be called.
//
// Any page can have a browser send requests to this machine. The browser names that page in Origin.
// A page can hide that by pointing its own name at this machine, and then the name is in Host.
#pragma once

#include "base/file.h"

// Zeroed, it allows the server's own pages, under any name.
typedef struct origin_rules {
    name_list origins;
    name_list hosts;
    bool checks_hosts;
    bool allows_credentials;
} origin_rules;

// SCHEME://HOST[:PORT], null, or * for all. Its host becomes allowed too.
bool origins_allow(origin_rules *rules, const char *origin, brisk_error *error);
// A name, *.DOMAIN, or * for all. A port is ignored.
bool origins_allow_host(origin_rules *rules, const char *host, brisk_error *error);
void origins_free(origin_rules *rules);

// These take the headers' values.
bool origins_have(const origin_rules *rules, const char *origin);
// Addresses and this machine's reserved names are always allowed, since no one else can own them.
bool origins_have_host(const origin_rules *rules, const char *host);
// The scheme is not compared, since a proxy may have taken TLS off.
bool origin_is_at(const char *origin, const char *host);
