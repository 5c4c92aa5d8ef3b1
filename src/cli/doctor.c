// brisk doctor: how fast this machine should be, and why it is not.
#include "cli/commands.h"
#include "cli/doctor_report.h"

bool command_doctor(const settings *given, brisk_error *error) {
    exam_request request = {.model = given->model, .engine = given->engine};
    request.engine.generates = !given->engine.embeds && !given->engine.pooling; // as its trial does
    exam result;
    if (!exam_run(&request, &result, error))
        return false;
    buffer report = {0};
    (given->json ? doctor_write_json : doctor_write_text)(&result, &report);
    bool printed = !report.failed || error_no_memory(error);
    if (printed)
        fwrite(report.data, 1, report.length, stdout);
    buffer_free(&report);
    const finding *worst = &result.found.items[0];
    if (!printed || worst->level != SEVERITY_ERROR)
        return printed;
    fflush(stdout); // the report comes before the error's line
    return error_set(error, BRISK_INVALID_ARGUMENT, "%s", worst->message);
}
