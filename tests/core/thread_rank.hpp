#pragma once

#include <barrier>

#include "kiln/train.hpp"

namespace kiln::test {

/// One of several threads that stand for processes.
class ThreadRank final : public train::Communicator {
 public:
  struct Shared {
    int size = 2;
    std::barrier<> meeting{size};
    std::vector<std::vector<double>> values = std::vector<std::vector<double>>(size);
    std::span<std::byte> bytes = {};
  };

  ThreadRank(Shared& shared, int rank) : shared_(shared), rank_(rank) {}
  int rank() const override { return rank_; }
  int size() const override { return shared_.size; }

  void sum(TensorData& values) override {
    shared_.values[rank_] = values.to_vector<double>();
    shared_.meeting.arrive_and_wait();
    std::vector<double> total = shared_.values[0];
    for (int rank = 1; rank < size(); ++rank)
      std::ranges::transform(total, shared_.values[rank], total.begin(), std::plus());
    shared_.meeting.arrive_and_wait();
    values = TensorData::from(total, values.shape()).cast(values.dtype());
  }

  void broadcast(std::span<std::byte> bytes) override {
    if (rank_ == 0) shared_.bytes = bytes;
    shared_.meeting.arrive_and_wait();
    if (rank_ != 0) std::ranges::copy(shared_.bytes, bytes.begin());
    shared_.meeting.arrive_and_wait();
  }

 private:
  Shared& shared_;
  int rank_;
};

}  // namespace kiln::test
