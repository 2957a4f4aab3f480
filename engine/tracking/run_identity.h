// The id by which a run's folder finds its MLflow run. It is in mlflow.json before the server learns of it,
// so that a kill cannot leave a second MLflow run.
#pragma once

#include "engine/runlog/run_folder.h"

namespace dtengine {

/// The stored id. A folder that has none, or that is a copy of one that still has this id, gets a new one.
std::string run_identity(const RunFolder& folder);
std::string new_run_identity(const RunFolder& folder);

}  // namespace dtengine
