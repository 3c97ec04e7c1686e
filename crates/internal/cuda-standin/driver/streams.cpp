// Lazy streams, their events, and graphs that are captured from them.
#include <deque>
#include <map>
#include <memory>

#include "standin.h"

namespace {

using Work = std::vector<std::function<void()>>;

struct Graph {
  int device;
  std::shared_ptr<Work> work;
};

struct Queue {
  int device;
  std::deque<std::function<void()>> work;
  uint64_t finished = 0;
  // Where work goes instead, during a capture.
  std::shared_ptr<Work> captured;

  uint64_t end() const { return finished + work.size(); }

  void run_until(uint64_t position) {
    while (finished < position) {
      std::function<void()> next = std::move(work.front());
      work.pop_front();
      next();
      ++finished;
    }
  }
};

// A place in a queue. One without a queue has been reached.
struct Point {
  std::shared_ptr<Queue> queue;
  uint64_t position = 0;

  bool reached() const { return !queue || queue->finished >= position; }
  void reach() const {
    if (queue) queue->run_until(position);
  }
};

struct Event {
  int device;
  Point point;
  unsigned polls;
};

// Polling has to end at some time, but a few polls must not hide a missing wait.
constexpr unsigned POLLS_UNTIL_DONE = 200;
constexpr Handle LEGACY_STREAM = 1, PER_THREAD_STREAM = 2;
constexpr unsigned NON_BLOCKING = 1;

// Never destroyed, since other threads may call while the process exits.
auto& streams = *new std::map<Handle, std::shared_ptr<Queue>>;
auto& events = *new std::map<Handle, Event>;
// Destroyed streams whose work has not run yet.
auto& orphans = *new std::deque<std::shared_ptr<Queue>>;
Handle next_handle = 0x1000;

std::shared_ptr<Queue> queue_of(Handle stream) {
  if (stream <= PER_THREAD_STREAM) {
    // The two kinds of default stream wait for each other, so one queue serves for both.
    auto& queue = streams[LEGACY_STREAM + current_device];
    if (!queue) queue = std::make_shared<Queue>(Queue{current_device});
    return queue;
  }
  auto found = streams.find(stream);
  bool usable = found != streams.end() && found->second->device == current_device;
  return usable ? found->second : nullptr;
}

Event* event_of(Handle event) {
  auto found = events.find(event);
  return found == events.end() ? nullptr : &found->second;
}

}  // namespace

Result enqueue(Handle stream, std::function<void()> work) {
  auto queue = queue_of(stream);
  if (!queue) return INVALID_HANDLE;
  if (queue->captured) queue->captured->push_back(std::move(work));
  else queue->work.push_back(std::move(work));
  return SUCCESS;
}

Result finish(Handle stream) {
  auto queue = queue_of(stream);
  if (!queue) return INVALID_HANDLE;
  if (queue->captured) return STREAM_CAPTURE_UNSUPPORTED;
  ++counters.host_waits;
  queue->run_until(queue->end());
  return SUCCESS;
}

EXPORT Result cuCtxSynchronize() {
  ENTER_CONTEXT();
  for (auto& [_, queue] : streams) {
    if (queue->captured && queue->device == current_device) return STREAM_CAPTURE_UNSUPPORTED;
  }
  ++counters.host_waits;
  auto drain = [](Queue& queue) {
    if (queue.device == current_device) queue.run_until(queue.end());
  };
  for (auto& stream : streams) drain(*stream.second);
  for (auto& queue : orphans) drain(*queue);
  while (!orphans.empty() && orphans.front()->work.empty()) orphans.pop_front();
  return SUCCESS;
}

EXPORT Result cuStreamCreate(Handle* stream, unsigned flags) {
  ENTER_CONTEXT();
  // A blocking stream would have to wait for the default one.
  if (flags != NON_BLOCKING) return NOT_SUPPORTED;
  streams[*stream = next_handle++] = std::make_shared<Queue>(Queue{current_device});
  ++counters.live_objects;
  return SUCCESS;
}

EXPORT Result cuStreamDestroy_v2(Handle stream) {
  ENTER_CONTEXT();
  auto queue = queue_of(stream);
  if (!queue || stream <= PER_THREAD_STREAM) return INVALID_HANDLE;
  if (!queue->work.empty()) orphans.push_back(queue);
  streams.erase(stream);
  --counters.live_objects;
  return SUCCESS;
}

EXPORT Result cuStreamSynchronize(Handle stream) {
  ENTER_CONTEXT();
  return finish(stream);
}

EXPORT Result cuStreamWaitEvent(Handle stream, Handle event, unsigned flags) {
  ENTER_CONTEXT();
  if (flags != 0) return INVALID_VALUE;
  Event* awaited = event_of(event);
  if (!awaited) return INVALID_HANDLE;
  return enqueue(stream, [point = awaited->point] { point.reach(); });
}

EXPORT Result cuEventCreate(Handle* event, unsigned) {
  ENTER_CONTEXT();
  events[*event = next_handle++] = Event{current_device};
  ++counters.live_objects;
  return SUCCESS;
}

EXPORT Result cuEventDestroy_v2(Handle event) {
  ENTER_CONTEXT();
  if (events.erase(event) == 0) return INVALID_HANDLE;
  --counters.live_objects;
  return SUCCESS;
}

EXPORT Result cuEventRecord(Handle event, Handle stream) {
  ENTER_CONTEXT();
  Event* recorded = event_of(event);
  auto queue = queue_of(stream);
  if (!recorded || !queue || recorded->device != queue->device) return INVALID_HANDLE;
  *recorded = Event{queue->device, Point{queue, queue->end()}};
  return SUCCESS;
}

EXPORT Result cuEventQuery(Handle event) {
  ENTER_CONTEXT();
  Event* polled = event_of(event);
  if (!polled) return INVALID_HANDLE;
  if (++polled->polls >= POLLS_UNTIL_DONE) polled->point.reach();
  return polled->point.reached() ? SUCCESS : NOT_READY;
}

EXPORT Result cuEventSynchronize(Handle event) {
  ENTER_CONTEXT();
  Event* awaited = event_of(event);
  if (!awaited) return INVALID_HANDLE;
  ++counters.host_waits;
  awaited->point.reach();
  return SUCCESS;
}

EXPORT Result cuStreamBeginCapture_v2(Handle stream, unsigned mode) {
  ENTER_CONTEXT();
  auto queue = queue_of(stream);
  if (!queue || queue->captured || mode > 2) return INVALID_VALUE;
  if (stream <= LEGACY_STREAM) return STREAM_CAPTURE_UNSUPPORTED;
  queue->captured = std::make_shared<Work>();
  return SUCCESS;
}

// As on a real driver, the capture ends even if this fails.
EXPORT Result cuStreamEndCapture(Handle stream, Graph** graph) {
  std::lock_guard<std::mutex> held(driver_lock);
  auto queue = queue_of(stream);
  if (!queue || !queue->captured) return INVALID_VALUE;
  auto work = std::move(queue->captured);
  TRY(admit(__func__));
  *graph = new Graph{current_device, work};
  return SUCCESS;
}

EXPORT Result cuGraphInstantiateWithFlags(Graph** ready, const Graph* graph, uint64_t flags) {
  ENTER_CONTEXT();
  if (flags != 0) return NOT_SUPPORTED;
  *ready = new Graph(*graph);
  return SUCCESS;
}

EXPORT Result cuGraphLaunch(const Graph* ready, Handle stream) {
  ENTER_CONTEXT();
  if (ready->device != current_device) return INVALID_VALUE;
  ++counters.replays;
  return enqueue(stream, [work = ready->work] {
    for (auto& step : *work) step();
  });
}

EXPORT Result cuGraphDestroy(Graph* graph) {
  ENTER();
  delete graph;
  return SUCCESS;
}

EXPORT Result cuGraphExecDestroy(Graph* ready) {
  ENTER();
  delete ready;
  return SUCCESS;
}
