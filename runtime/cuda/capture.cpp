#include "runtime/cuda/capture.h"

#include <vector>

#include "ir/base/error.h"
#include "runtime/exec/tensor.h"

namespace braze::detail::cuda {

class Captures::Capture final : public Recording {
 public:
  Capture(Captures& owner, uint64_t number, std::shared_ptr<StreamResources> resources)
      : id(number), owner_(owner), resources_(std::move(resources)) {}

  void keep(std::shared_ptr<const void> object) override {
    const std::scoped_lock lock(owner_.mutex_);
    kept_.push_back(std::move(object));
  }

  void* scratch(size_t bytes) override {
    const std::scoped_lock lock(owner_.mutex_);
    if (scratch_.empty() || scratch_.back().bytes() < bytes) scratch_.emplace_back(owner_.device_, bytes);
    return scratch_.back().data();
  }

  /// The driver calls this on a thread of its own, where CUDA must not be used, so nothing is freed yet.
  static void finish(void* self) {
    Capture& capture = *static_cast<Capture*>(self);
    Captures& owner = capture.owner_;
    capture.finished = true;
    owner.any_finished_ = true;
  }

  const uint64_t id;
  std::atomic<bool> finished = false;
  /// Its own, since a replay may run on any stream, beside other products.
  std::unique_ptr<Block> workspace;

 private:
  Captures& owner_;
  std::shared_ptr<StreamResources> resources_;  ///< A replay writes to their fault flag.
  std::vector<std::shared_ptr<const void>> kept_;
  std::list<Storage> scratch_;
};

Captures::Captures(Gpu& gpu, Stream stream, Device& device)
    : gpu_(gpu), driver_(gpu.driver()), stream_(stream), device_(device) {}

Captures::~Captures() = default;

Captures::Info Captures::ask() const {
  Info info;
  if (is_possible())
    driver_.check(
        driver_.cuStreamGetCaptureInfo(stream_, &info.status, &info.id, &info.graph, nullptr, nullptr),
        "cuStreamGetCaptureInfo");
  return info;
}

bool Captures::is_capturing() const { return ask().status != CaptureStatus::none; }

Recording* Captures::current() {
  const Info info = ask();
  if (info.status == CaptureStatus::invalidated)
    fail("an earlier error has invalidated the stream's capture. End it with cuStreamEndCapture");
  if (info.status == CaptureStatus::none) {
    drop_finished();
    return nullptr;
  }
  return &capture_for(info);
}

std::unique_ptr<Block>* Captures::current_workspace() {
  const Info info = ask();
  return info.status == CaptureStatus::active ? &capture_for(info).workspace : nullptr;
}

Captures::Capture& Captures::capture_for(const Info& info) {
  std::shared_ptr<StreamResources> resources = gpu_.streams().resources(stream_);
  const std::scoped_lock lock(mutex_);
  if (!captures_.empty() && captures_.back().id == info.id) return captures_.back();
  // The graph takes memory that earlier calls on this stream may still be using, and may run on any other.
  gpu_.streams().wait_for_marked(*resources);
  std::list<Capture> made;
  Capture& capture = made.emplace_back(*this, info.id, std::move(resources));
  UserObject object = nullptr;
  driver_.check(driver_.cuUserObjectCreate(&object, &capture, Capture::finish, 1, user_object_no_sync),
                "cuUserObjectCreate");
  const Status status = driver_.cuGraphRetainUserObject(info.graph, object, 1, user_object_move);
  captures_.splice(status == Status::success ? captures_.end() : captures_.begin(), made);
  if (status != Status::success) driver_.cuUserObjectRelease(object, 1);
  driver_.check(status, "cuGraphRetainUserObject");
  return capture;
}

void Captures::drop_finished() {
  if (!any_finished_ || !any_finished_.exchange(false)) return;
  std::list<Capture> finished;  // Destroyed without the lock: that may call the user's deleters.
  const std::scoped_lock lock(mutex_);
  for (auto next = captures_.begin(); next != captures_.end();)
    if (const auto capture = next++; capture->finished) finished.splice(finished.end(), captures_, capture);
}

}  // namespace braze::detail::cuda
