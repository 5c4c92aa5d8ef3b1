// libmicrohttpd's callbacks, which take each exchange from its headers to its log line.
#pragma once

#include "server/http.h"

void exchange_on_connection(void *site, struct MHD_Connection *connection, void **peer,
                            enum MHD_ConnectionNotificationCode event);
enum MHD_Result exchange_on_request(void *site, struct MHD_Connection *connection, const char *path,
                                    const char *method, const char *version, const char *upload,
                                    size_t *upload_size, void **state);
void exchange_on_completed(void *site, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode reason);
