// What most units include. They take less time to compile than these headers do, so they share one parse.
// <torch/torch.h> is not here, because every unit would instantiate the virtual functions of all its modules.
#pragma once

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <spdlog/spdlog.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <numbers>
#include <ranges>
#include <regex>

#include "dtengine/backbone.h"
#include "dtengine/block.h"
#include "dtengine/layers/conv_layer.h"
#include "dtengine/loss.h"
#include "dtengine/metric.h"
#include "dtengine/optimizer.h"
#include "dtengine/sampler.h"
#include "dtengine/schedule.h"
#include "dtengine/task.h"
#include "dtengine/transform.h"

/// Never called. The templates that it uses are instantiated here once, and not in every unit.
inline std::string instantiate_usual_templates(const std::string& text) {
  std::smatch match;
  const std::regex pattern(text);
  if (std::regex_match(text, match, pattern) || std::regex_search(text, match, pattern))
    spdlog::info("{}", text);
  nlohmann::ordered_json json = nlohmann::ordered_json::parse(text);
  json[text] = {
      {"text", text}, {"number", json.at("number").get<double>()}, {"count", json.value("count", 0L)}};
  return json.dump();
}
