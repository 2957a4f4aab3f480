#include <spdlog/spdlog.h>

#include <numeric>

#include "engine/report/bench_results.h"
#include "engine/report/console.h"
#include "engine/train/benchmark.h"
#include "engine/train/output_guard.h"
#include "engine/train/target.h"
#include "engine/util/exit_status.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {
namespace {

fs::path trace_name(const BenchArguments& arguments, BenchCell cell) {
  return concat("trace-", arguments.mode, '-', cell.ranks, 'x', cell.batch_size, ".json");
}

Latencies measure(const Experiment& experiment, const BenchArguments& arguments, BenchCell cell) {
  BenchmarkPlan plan{.warmup = arguments.warmup, .iterations = arguments.iterations};
  if (arguments.profile && experiment.job().is_root()) plan.trace = trace_name(arguments, cell);
  if (arguments.mode == "train") return measure_training(experiment, plan);
  return arguments.mode == "data" ? measure_loading(experiment, plan)
                                  : measure_inference(experiment, plan, !arguments.no_fuse);
}

/// Speeds are summed over ranks, and latencies pooled.
Json metrics_of(const Job& job, const Latencies& own, BenchCell cell, bool comes_in_bursts) {
  double speed = 0;
  Latencies all;
  for (const std::string& text : job.host().exchange(json_text(own), "timings")) {
    const auto latencies = Json::parse(text).get<Latencies>();
    all.insert(all.end(), latencies.begin(), latencies.end());
    std::vector<double> speeds(latencies.size());
    std::ranges::transform(latencies, speeds.begin(),
                           [&](double seconds) { return cell.batch_size / seconds; });
    speed += comes_in_bursts ? cell.batch_size * static_cast<double>(latencies.size()) /
                                   std::reduce(latencies.begin(), latencies.end())
                             : percentile(speeds, 0.5);
  }
  Json metrics = {{BenchResults::kSpeed, speed}};
  for (const int percent : {50, 90, 95, 99})
    metrics[concat("latency_p", percent, "_ms")] = 1000 * percentile(all, percent / 100.0);
  return metrics;
}

bool meets_baseline(double speed, double baseline, const std::string& mode) {
  const double margin = mode == "infer" ? 0.16 : 0.10;
  const bool meets = speed > (1 - margin) * baseline;
  spdlog::log(meets ? spdlog::level::info : spdlog::level::err,
              "{}: {:.1f} images/s is {:.1f}% of the baseline's {:.1f}, and must be over {:.0f}%",
              meets ? "passed" : "too slow", speed, 100 * speed / baseline, baseline, 100 * (1 - margin));
  return meets;
}

/// Before any time is spent, and before the results can overwrite a baseline in the same file. Gives the
/// baselines.
std::vector<double> prepare_files(const OutputGuard& guard, const BenchArguments& arguments,
                                  const std::vector<BenchCell>& cells) {
  for (const BenchCell cell : arguments.profile ? cells : std::vector<BenchCell>())
    guard.require_free(trace_name(arguments, cell), OutputGuard::Kind::kTrace);
  if (!arguments.results_file.empty()) {
    guard.require_free(arguments.results_file, OutputGuard::Kind::kBenchResults);
    BenchResults::read_or_start(arguments.results_file, arguments.mode);
  }
  if (arguments.baseline.empty()) return {};
  const BenchResults baseline = BenchResults::read(arguments.baseline, arguments.mode);
  std::vector<double> speeds(cells.size());
  std::ranges::transform(cells, speeds.begin(), [&](BenchCell cell) { return baseline.speed(cell); });
  return speeds;
}

int measure_all(const Job& job, const Target& target, const BenchArguments& arguments, const Config& config) {
  std::vector<BenchCell> cells;
  cells.reserve(arguments.batch_sizes.size());
  for (const int batch_size : arguments.batch_sizes) cells.push_back({job.size(), batch_size});
  if (cells.empty()) cells.push_back({job.size(), std::max(config.data.batch_size / job.size(), 1)});

  std::vector<double> baselines;
  job.together("reading of earlier results", [&] {
    if (job.is_root()) baselines = prepare_files(guard_inputs(target, config), arguments, cells);
  });

  BenchResults results(arguments.mode);
  bool has_passed = true;
  for (size_t i = 0; i < cells.size(); ++i) {
    std::vector<std::string> overrides = arguments.target.overrides;
    if (!arguments.batch_sizes.empty())
      overrides.push_back(concat("data.batch_size=", int64_t{cells[i].batch_size} * job.size()));
    const Experiment experiment(job, load_config(target.config, overrides, Purpose::kTraining, Use::kCosts),
                                target.start());
    Json metrics =
        metrics_of(job, measure(experiment, arguments, cells[i]), cells[i], arguments.mode == "data");
    if (!job.is_root()) continue;
    if (const auto bytes = experiment.device().peak_bytes()) metrics["peak_device_mb"] = *bytes >> 20;
    const double speed = metrics[BenchResults::kSpeed];
    spdlog::info(
        "{} x batch {}: {:.1f} images/s; half of the iterations within {:.2f} ms, 99% within {:.2f} ms; on "
        "{}",
        job.size(), cells[i].batch_size, speed, metrics["latency_p50_ms"].get<double>(),
        metrics["latency_p99_ms"].get<double>(), experiment.device().description());
    results.set(cells[i], metrics);
    if (!arguments.results_file.empty())
      BenchResults::merge_into(arguments.results_file, arguments.mode, cells[i], metrics);
    if (!baselines.empty() && !meets_baseline(speed, baselines[i], arguments.mode)) has_passed = false;
  }
  if (job.is_root()) print(concat(json_text(results.json(), 2), '\n'));
  const bool has_failed = job.host().exchange(has_passed ? "" : "failed", "verdict").front() == "failed";
  return has_failed ? kExitFailed : 0;
}

}  // namespace

int bench(const BenchArguments& arguments) {
  const Target target = open_target(arguments.target.path, arguments.target.best);
  const LoadedConfig config = load_config(target.config, arguments.target.overrides, Purpose::kTraining);
  return Job::run(config.distribution(),
                  [&](const Job& job) { return measure_all(job, target, arguments, config.config); });
}

}  // namespace dtengine::cli
