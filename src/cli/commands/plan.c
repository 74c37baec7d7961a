#include "cli/commands.h"
#include "cli/planned.h"

bool command_plan(const Options *options, Error *err) {
    if (options->cluster && options->plan.on.spec_count == 0)
        log_info("this plan is for this machine alone; give each machine of the cluster an --on");

    Planned planned;
    bool fits =
        planned_open(&planned, options, err) && planned_show(&planned, options, stdout, err);

    planned_close(&planned);
    return fits;
}
