// The learning rate, as a pure function of the step.
#pragma once

#include <optional>
#include <string>

#include "dtengine/component.h"
#include "engine/optim/timeline.h"

namespace dtengine {

struct WarmupOptions {
  Length length;
  std::string shape = "linear";
  std::optional<double> start_factor;

  void declare(Schema& schema);
};

struct ScheduleSharedOptions {
  WarmupOptions warmup;

  void declare(Schema& schema) {
    schema.add("warmup", warmup, "{length, shape, start_factor}: the rate's rise at the start");
  }
};

struct DecayContext {
  double base_rate = 0;
  Timeline timeline;
  int64_t start = 0;  ///< The position at which warmup ends.
  int64_t end = 0;    ///< The position at which the run ends.
};

/// What the rate does after warmup.
class Decay {
 public:
  using Interface = Decay;
  using Context = DecayContext;
  using SharedOptions = ScheduleSharedOptions;
  static constexpr std::string_view kKind = "schedule";

  virtual ~Decay() = default;
  virtual double rate(int64_t position) const = 0;
};

class Schedule {
 public:
  Schedule(const Component<Decay>& decay, double base_rate, const Timeline& timeline,
           const Length& run_length);

  /// The rate of the update that completes `step`, which counts from 1.
  double rate(int64_t step) const;

 private:
  WarmupOptions warmup_;
  DecayContext context_;
  Plugin<Decay> decay_;
};

void register_schedules(Registry& registry);

}  // namespace dtengine
