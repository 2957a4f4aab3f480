#pragma once

namespace dtengine {

/// Runs this program again, with the same arguments, as `count` ranks on this machine, and returns the job's
/// exit status once they have all ended. Stop signals are passed on. If this process dies, so do they.
int launch_local_ranks(int count);

/// Has the system kill this process when its parent ends.
void die_with_parent();

}  // namespace dtengine
