// ONNX's TopK promises to keep ties in order, and OpenVINO's does not. So a sort orders its ties itself.
#include <ATen/ATen.h>

#include "engine/onnx/rules/rules.h"

namespace dtengine::to_onnx {
namespace {

/// OpenVINO compares integers as floats, which hold them exactly up to here.
constexpr int64_t kMaxExactKey = int64_t{1} << 24U;
constexpr int64_t kMaxBase = 4096;

std::vector<Wire> top(Operation& op, const Wire& values, const Wire& count, bool is_descending) {
  return op.nodes("TopK", {values, count}, 2, {{"axis", op.axis("dim")}, {"largest", is_descending}});
}

/// After the values, it sorts by each run of equal keys and a digit of the original position, highest digit
/// first. A short axis needs one digit. The last keys are all different, so no runtime has a tie to decide.
std::vector<Wire> stable_sort_of(Operation& op) {
  const int64_t axis = op.axis("dim");
  const Count length = op.tensor("self").sizes().at(axis);
  const int64_t longest = std::max<int64_t>(std::ranges::max(length.values), 1);
  const int64_t base = std::clamp<int64_t>(kMaxExactKey / longest, 2, kMaxBase);
  int64_t unit = 1;
  while (unit * base < longest) unit *= base;

  const auto integer = [&](int64_t value) { return op.scalar(value, at::kLong); };
  const Wire count = op.list({length});
  const Wire end = op.only_element(count);
  const Wire previous = op.node(
      "Max", {op.node("Sub", {op.node("Range", {integer(0), end, integer(1)}), integer(1)}), integer(0)});
  const std::vector<Wire> sorted = top(op, op.own("self"), count, op.flag("descending"));
  Wire keys = sorted.front();
  Wire positions = sorted.back();
  // The highest digit has no bound, as an axis may be longer than it was in any trace.
  for (Wire digits = op.node("Add", {op.node("Div", {end, integer(unit)}), integer(1)}); unit > 0;
       unit /= base, digits = integer(base)) {
    const Wire is_tied = op.node("Equal", {keys, op.node("Gather", {keys, previous}, {{"axis", axis}})});
    const Wire run = op.node("CumSum", {op.cast(op.node("Not", {is_tied}), at::kLong), integer(axis)});
    const Wire digit = op.node("Mod", {op.node("Div", {positions, integer(unit)}), digits});
    const std::vector<Wire> refined =
        top(op, op.node("Add", {op.node("Mul", {run, digits}), digit}), count, /*is_descending=*/false);
    keys = refined.front();
    positions = op.node("GatherElements", {positions, refined.back()}, {{"axis", axis}});
  }
  return {sorted.front(), positions};
}

}  // namespace

void add_sorting_rules(Rules& rules) {
  // ATen's `topk` leaves the order of ties open too.
  rules.add({"topk"}, [](Operation& op) {
    return top(op, op.own("self"), op.list(op.counts("k")), op.flag("largest"));
  });
  rules.add({"sort"}, stable_sort_of);
  rules.add({"argsort"}, [](Operation& op) { return stable_sort_of(op).back(); });
}

}  // namespace dtengine::to_onnx
