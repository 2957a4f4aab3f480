// instruction_peak THREADS [avx2] prints, as JSON, the operations a second of multiply-adds in registers: in
// fp32, and in bf16 if the processor has a vector instruction for that. AMX is not measured.
#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tools/bench/instruction_peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/nanobenchmark.h>

HWY_BEFORE_NAMESPACE();
namespace dtengine::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Gives the number of operations.
template <bool kPairs>
double multiply_and_add() {
  constexpr int kRounds = 10'000'000;
  constexpr size_t kSums = 12;  // Enough to hide the instruction's latency.
  const hn::ScalableTag<float> floats;
  const hn::Repartition<hwy::bfloat16_t, decltype(floats)> pairs;
  const auto one = static_cast<float>(hwy::Unpredictable1());
  const auto factor = hn::Set(floats, one);
  std::array<hn::Vec<decltype(floats)>, kSums> sums;
  for (size_t i = 0; i < kSums; ++i) sums[i] = hn::Set(floats, one * static_cast<float>(i));
  auto unused = hn::Zero(floats);
  for (int round = 0; round < kRounds; ++round) {
    HWY_UNROLL(12)
    for (size_t i = 0; i < kSums; ++i) {
      sums[i] = kPairs ? hn::ReorderWidenMulAccumulate(floats, hn::BitCast(pairs, factor),
                                                       hn::BitCast(pairs, factor), sums[i], unused)
                       : hn::MulAdd(factor, factor, sums[i]);
    }
  }
  for (const auto& sum : sums) unused = hn::Add(unused, sum);
  hwy::PreventElision(hn::GetLane(unused));
  return (kPairs ? 4.0 : 2.0) * kRounds * kSums * static_cast<double>(hn::Lanes(floats));
}

double burst(bool in_bf16) {
  return !in_bf16 ? multiply_and_add<false>() : HWY_NATIVE_DOT_BF16 ? multiply_and_add<true>() : 0;
}

}  // namespace
}  // namespace dtengine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine {
namespace {

HWY_EXPORT(burst);

double peak_rate(int threads, bool in_bf16) {
  double best = 0;
  for (int round = 0; round < 5; ++round) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> others(threads - 1);
    for (std::jthread& other : others) other = std::jthread([=] { HWY_DYNAMIC_DISPATCH(burst)(in_bf16); });
    const double operations = threads * HWY_DYNAMIC_DISPATCH(burst)(in_bf16);
    others.clear();
    best = std::max(
        best, operations / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace
}  // namespace dtengine

int main(int argc, char** argv) try {
  const int threads = argc > 1 ? std::max(std::stoi(argv[1]), 1) : 1;
  // Better instruction sets have lower bits.
  if (argc > 2 && std::string(argv[2]) == "avx2") hwy::DisableTargets(HWY_AVX2 - 1);
  std::cout << R"({"fp32": )" << dtengine::peak_rate(threads, /*in_bf16=*/false);
  if (const double rate = dtengine::peak_rate(threads, /*in_bf16=*/true); rate > 0)
    std::cout << R"(, "bf16": )" << rate;
  std::cout << "}\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
#endif
