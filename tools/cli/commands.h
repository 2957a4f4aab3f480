// What each command does once its arguments are parsed. Each returns the exit status, or throws.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace dtengine::cli {

struct TargetArguments {
  std::filesystem::path path;
  std::vector<std::string> overrides;
  bool best = false;
};

struct RunArguments {
  TargetArguments config;
  bool allow_changes = false;
  bool restart = false;
};

struct EvalArguments {
  TargetArguments target;
  bool json = false;
};

struct BenchArguments {
  TargetArguments target;
  std::string mode = "train";
  int warmup = 10;
  int iterations = 20;
  std::vector<int> batch_sizes;
};

struct ListPluginsArguments {
  std::string name;
  bool json = false;
};

int run(const RunArguments& arguments);
int eval(const EvalArguments& arguments);
int bench(const BenchArguments& arguments);
int list_plugins(const ListPluginsArguments& arguments);

}  // namespace dtengine::cli
