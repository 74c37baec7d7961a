#include "cli/commands.h"
#include "cli/planned.h"

bool command_plan(const Options *options, Error *err) {
    Planned planned;
    bool fits =
        planned_open(&planned, options, err) && planned_show(&planned, options, stdout, err);

    planned_close(&planned);
    return fits;
}
