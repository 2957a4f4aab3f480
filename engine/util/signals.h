#pragma once

namespace dtengine {

/// From now on SIGINT, SIGTERM and SIGHUP are only noted, so that the run can save first. A second SIGINT
/// ends the process at once. A closed pipe and a file-size limit become ordinary write errors.
void defer_stop_signals();

/// The first signal that was noted, or 0.
int stop_signal();

}  // namespace dtengine
