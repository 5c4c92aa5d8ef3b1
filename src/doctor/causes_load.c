// Causes that show only while the threads work.
#include "doctor/causes.h"

static const double NOTABLE_LOSS = 0.2;
static const double UNSTEADY = 0.3;
static const double FAR_SLOWER = 2; // than predicted; the prediction itself errs by far less

// A token's own embedding may come from disk, at the cost of a fault or two.
enum { PAGING_FAULTS_A_STEP = 4 };

static double percent(double share) {
    return 100 * MIN(share, 1);
}

// Other programs cost nothing while they fit on the CPUs that brisk leaves, unless those are the
// second halves of its own cores.
static double neighbour_loss(double others, const system_load *load, const machine_cpus *cpus,
                             int running, double busy_seconds) {
    double spare = cpus->allowed_cpus - running;
    double missed = running - load->own_seconds / busy_seconds;
    double displaced = MAX(MIN(others - spare, missed), 0);
    double sharing_cores = running >= cpus->physical_cores ? MIN(others, spare) : 0;
    return (displaced + sharing_cores / 2) / running;
}

static void check_throttling(findings *out, const system_load *load, const machine_cpus *cpus,
                             int running, double busy_seconds) {
    double withheld = load->throttled_seconds / (running * busy_seconds);
    if (withheld >= NOTABLE_LOSS)
        findings_add(out, "throttled", SEVERITY_WARNING, withheld,
                     "raise the container's CPU limit, use fewer threads, or move its other work",
                     "the cgroup's quota of %.3g CPUs stalled brisk for %.0f%% of the time",
                     cpus->quota, percent(withheld));
    double hot = load->hot_seconds / busy_seconds;
    if (hot >= NOTABLE_LOSS)
        findings_add(out, "overheating", SEVERITY_WARNING, hot / 2,
                     "improve the cooling, or use fewer threads",
                     "the CPU was throttled to cool it for %.0f%% of the time", percent(hot));
}

void check_load(findings *out, const system_load *load, const machine_cpus *cpus, int threads,
                double busy_seconds) {
    if (!(busy_seconds > 0 && load->seconds > 0))
        return;
    int running = MIN(threads, cpus->allowed_cpus);
    check_throttling(out, load, cpus, running, busy_seconds);
    double others = MAX(load->busy_seconds - load->own_seconds, 0) / load->seconds;
    double loss = neighbour_loss(others, load, cpus, running, busy_seconds);
    if (loss >= NOTABLE_LOSS)
        findings_add(out, "busy_neighbour", SEVERITY_WARNING, loss,
                     "stop them (top shows which), or give each its own cores with taskset",
                     "other programs kept %.1f of brisk's %d CPUs busy", others,
                     cpus->allowed_cpus);
    double wanted = MAX(load->busy_seconds + load->stolen_seconds, running * busy_seconds);
    double stolen = load->stolen_seconds / wanted;
    if (stolen >= NOTABLE_LOSS)
        findings_add(out, "stolen_time", SEVERITY_WARNING, stolen,
                     "move to a virtual machine with dedicated cores, or one with CPU credit left",
                     "the hypervisor gave %.0f%% of the CPU time to other virtual machines",
                     percent(stolen));
}

void check_paging(findings *out, const system_load *load, int64_t steps) {
    if (steps > 0 && load->major_faults >= (double)steps * PAGING_FAULTS_A_STEP)
        findings_add(out, "paging", SEVERITY_WARNING, 0.9,
                     "free some memory or raise its limit, or use a smaller model or quantisation",
                     "each step waited %.0f times for memory to be read back from disk",
                     load->major_faults / (double)steps);
}

void check_steadiness(findings *out, double least, double most) {
    if (1 - least / most >= UNSTEADY)
        findings_add(out, "unsteady_bandwidth", SEVERITY_INFO, (1 - least / most) / 2,
                     "for a steady speed, use a machine whose memory no one else reads",
                     "memory bandwidth swung between %.0f and %.0f GB/s, and decoding follows it",
                     least / 1e9, most / 1e9);
}

void check_host(findings *out, double host_seconds, double forward_seconds) {
    double share = host_seconds / (host_seconds + forward_seconds);
    if (host_seconds >= NOTICEABLE_STEP_SECONDS && share >= NOTABLE_LOSS)
        findings_add(out, "slow_host", SEVERITY_WARNING, share,
                     "sample with a top_k, or use a CPU with faster single cores",
                     "scheduling and sampling take %.1f ms of each step, or %.0f%%",
                     host_seconds * 1e3, percent(share));
}

void check_speed(findings *out, const char *phase, double seconds, double predicted_seconds) {
    if (seconds < NOTICEABLE_STEP_SECONDS || seconds < FAR_SLOWER * predicted_seconds)
        return;
    for (const finding *other = out->items; other < out->items + out->count; other++)
        if (other->level == SEVERITY_WARNING)
            return;
    findings_add(out, "slower_than_predicted", SEVERITY_WARNING, 1 - predicted_seconds / seconds,
                 "try again when the machine is quiet; if it stays, report it with this output",
                 "%s runs at %.0f%% of the predicted speed, for no reason that the system shows",
                 phase, percent(predicted_seconds / seconds));
}
