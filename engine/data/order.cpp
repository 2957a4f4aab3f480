#include "engine/data/order.h"

#include <algorithm>
#include <numeric>

namespace dtengine {

TrainingOrder::TrainingOrder(const Component<Sampler>& sampler, const SampleSource& source,
                             int64_t batch_size, Rng rng)
    : sampler_(sampler.build({.dataset_size = source.info().size,
                              .batch_size = batch_size,
                              .facts = [&source](int64_t index) { return source.facts(index); }})),
      dataset_size_(source.info().size),
      batch_size_(batch_size),
      rng_(rng) {
  epoch_length_ = std::ssize(epoch_order(0));
}

RequestStream TrainingOrder::requests(int64_t first_batch, const BatchCut& cut) const {
  const int micro_batches = cut.micro_batches;
  return [this, cut, micro_batches, micro_batch = first_batch * micro_batches, epoch = int64_t{-1},
          order = std::vector<int64_t>()]() mutable {
    const int64_t number = micro_batch / micro_batches;
    if (number / batches_per_epoch() != epoch) {
      order = epoch_order(number / batches_per_epoch());
      epoch = number / batches_per_epoch();
    }
    const int64_t start = number % batches_per_epoch() * batch_size_;
    const Range range = Range{.first = start, .last = start + batch_size_}
                            .part(micro_batch++ % micro_batches, micro_batches)
                            .part(cut.rank, cut.ranks);
    const int64_t partner = (range.first > start ? range.first : start + batch_size_) - 1;
    return std::optional(
        BatchRequest{.indices = {order.begin() + range.first, order.begin() + range.last},
                     .epoch_rng = rng_.fork("augmentation").fork(epoch),
                     .first_position = range.first,
                     .batch_rng = rng_.fork("mixing").fork(number),
                     .partner = BatchRequest::Partner{.index = order[partner], .position = partner}});
  };
}

std::vector<int64_t> TrainingOrder::batch(int64_t number) const {
  return requests(number, {})().value_or(BatchRequest()).indices;
}

std::vector<int64_t> TrainingOrder::epoch_order(int64_t epoch) const {
  std::vector<int64_t> order =
      sampler_.call(&Sampler::order, EpochContext{.epoch = epoch, .rng = rng_.fork("order").fork(epoch)});
  if (epoch_length_ > 0 && std::ssize(order) != epoch_length_) {
    throw InputError(concat(sampler_.label(), " gives ", order.size(), " samples for epoch ", epoch, " but ",
                            epoch_length_, " for epoch 0; every epoch must have the same length"));
  }
  for (const int64_t index : order) {
    if (index < 0 || index >= dataset_size_) {
      throw InputError(concat(sampler_.label(), " gives index ", index, ", but the data set has ",
                              dataset_size_, " samples"));
    }
  }
  return order;
}

RequestStream evaluation_requests(Range range, int64_t batch_size) {
  return [range, batch_size]() mutable -> std::optional<BatchRequest> {
    if (range.size() == 0) return std::nullopt;
    BatchRequest request{.indices = std::vector<int64_t>(std::min(batch_size, range.size())),
                         .first_position = range.first};
    std::iota(request.indices.begin(), request.indices.end(), range.first);
    range.first += std::ssize(request.indices);
    return request;
  };
}

}  // namespace dtengine
