#include "tests/mock_gpu/graph.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/ScopeExit.h>

#include <optional>

#include "engine/cuda/cuda.h"
#include "tests/mock_gpu/queue.h"

namespace dtengine {
namespace mock {
namespace {

struct Capture {
  std::vector<std::function<void()>> operations;
  std::vector<std::pair<c10::Storage, std::string>> overwritten;
};

std::optional<Capture> open_capture;

}  // namespace

bool is_capturing() {
  return open_capture.has_value();
}

void save_for_undo(const at::Tensor& alias) {
  if (!open_capture || alias.numel() == 0) return;
  const c10::Storage& storage = alias.storage();
  open_capture->overwritten.emplace_back(
      storage, std::string(static_cast<const char*>(storage.data()), storage.nbytes()));
}

void add_to_graph(std::function<void()> operation) {
  if (open_capture) open_capture->operations.push_back(std::move(operation));
}

}  // namespace mock

std::function<void()> cuda::capture_graph(const std::function<void()>& work) {
  TORCH_CHECK(mock::current_stream() != 0, "CUDA graphs must be captured on a non-default stream");
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const at::Tensor random_state = generator.get_state();
  mock::Capture& capture = mock::open_capture.emplace();
  const auto close = c10::make_scope_exit([] { mock::open_capture.reset(); });
  work();
  generator.set_state(random_state);
  for (; !capture.overwritten.empty(); capture.overwritten.pop_back()) {
    const auto& [storage, bytes] = capture.overwritten.back();
    std::ranges::copy(bytes, static_cast<char*>(storage.mutable_data()));
  }
  return [operations = std::move(capture.operations)] {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    mock::launch_kernel();
    for (const auto& operation : operations) operation();
  };
}

}  // namespace dtengine
