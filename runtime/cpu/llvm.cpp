#include "runtime/cpu/llvm.h"

#include <vector>

#include "ir/base/error.h"
#include "ir/base/locks.h"
#include "runtime/cpu/shared_library.h"

namespace braze::detail::cpu::llvm {
namespace {

/// Any version from the oldest on is accepted. Those that have been tested are looked for first.
constexpr int oldest_llvm = 15, newest_tested_llvm = 23, newest_sought_llvm = 40;

#if defined(__x86_64__)
constexpr const char* llvm_backend = "X86";
#else
constexpr const char* llvm_backend = "AArch64";
#endif

/// The library, and whether it is one that will do.
struct Llvm {
  Llvm() : library("BRAZE_LLVM", candidates(), compiler_library_bytes) {
    if (!library.found()) {
      problem = library.is_absent() ? "no libLLVM was found" : library.failure();
      return;
    }
    if (void* get = library.find("LLVMGetVersion")) {
      reinterpret_cast<void (*)(unsigned*, unsigned*, unsigned*)>(get)(&version, &minor, &patch);
    } else if (library.find("LLVMContextSetOpaquePointers")) {
      version = 15;
    }
    if (version < oldest_llvm || !library.find(initializer("Target").c_str())) {
      problem = fmt::format("{} is not LLVM {} or newer for this processor", library.path(), oldest_llvm);
    }
  }

  static std::vector<std::string> candidates() {
    std::vector<std::string> names = {BRAZE_LLVM_PATH};
    const auto add = [&](int major) {
      names.push_back(major >= 18 ? fmt::format("libLLVM.so.{}.1", major)
                                  : fmt::format("libLLVM-{}.so.1", major));
      names.push_back(fmt::format("libLLVM-{}.so", major));
    };
    for (int major = newest_tested_llvm; major >= oldest_llvm; --major) add(major);
    for (int major = newest_tested_llvm + 1; major <= newest_sought_llvm; ++major) add(major);
    names.emplace_back("libLLVM.so");
    return names;
  }

  static std::string initializer(std::string_view part) {
    return fmt::format("LLVMInitialize{}{}", llvm_backend, part);
  }

  std::string advice() const {
    return problem + ". Install libllvm19 (or any from 15 on), or set BRAZE_LLVM to the library's path";
  }

  SharedLibrary library;
  unsigned version = 0, minor = 0, patch = 0;
  std::string problem;
};

const Llvm& found() {
  const ForkDelay delay;
  static const Llvm& instance = *new Llvm;  // Kernels in static storage are unloaded after any destructor.
  return instance;
}

using Handle = void*;
using Owned = std::unique_ptr<void, void (*)(Handle)>;

/// The arguments' types must be those of the function's parameters.
template <class Result = Handle, class... Args>
Result call(const char* name, Args... args) {
  Result (*function)(Args...) = found().library.require(name);
  return function(args...);
}

std::string take_message(Handle text) {
  const Owned owner(text, [](Handle handle) { call<void>("LLVMDisposeMessage", handle); });
  return text ? static_cast<const char*>(text) : "";
}

void check(Handle error) {
  if (error == nullptr) return;
  const Owned message(call("LLVMGetErrorMessage", error),
                      [](Handle text) { call<void>("LLVMDisposeErrorMessage", text); });
  fail("LLVM's JIT failed: {}", static_cast<const char*>(message.get()));
}

Handle buffer_of(const std::string& bytes) {
  return call("LLVMCreateMemoryBufferWithMemoryRangeCopy", bytes.data(), bytes.size(), "kernel");
}

/// The module, verified because LLVM's code generator crashes on a wrong one. The context owns it.
Handle parse(const std::string& source, Handle context) {
  constexpr int return_status = 2;
  Handle module = nullptr, text = nullptr;
  const bool failed = call<int>("LLVMParseIRInContext", context, buffer_of(source), &module, &text) ||
                      call<int>("LLVMVerifyModule", module, return_status, &text);
  const std::string message = take_message(text);
  if (failed) bug("LLVM refused a kernel: {}", message);
  return module;
}

/// Turns modules into object files for this processor, on any number of threads.
class Compiler {
 public:
  static Compiler& get() {
    static Compiler& instance = *new Compiler;
    return instance;
  }

  std::string compile(const std::string& source, const std::string& entry, const std::string& symbol) {
    const Owned context(call("LLVMContextCreate"),
                        [](Handle handle) { call<void>("LLVMContextDispose", handle); });
    Handle module = parse(source, context.get());
    call<void>("LLVMSetValueName2", call("LLVMGetNamedFunction", module, entry.c_str()), symbol.c_str(),
               symbol.size());
    call<void>("LLVMSetTarget", module, triple_.c_str());

    constexpr int object_file = 1;
    Owned machine = take_machine();
    Handle buffer = nullptr, text = nullptr;
    if (call<int>("LLVMTargetMachineEmitToMemoryBuffer", machine.get(), module, object_file, &text, &buffer))
      fail("LLVM cannot compile a kernel: {}", take_message(text));
    const Owned owner(buffer, [](Handle handle) { call<void>("LLVMDisposeMemoryBuffer", handle); });
    const std::scoped_lock lock(mutex_);
    idle_machines_.push_back(std::move(machine));
    return {call<const char*>("LLVMGetBufferStart", buffer), call<size_t>("LLVMGetBufferSize", buffer)};
  }

  std::string identity;

 private:
  Compiler() {
    if (major_version() == 0) fail("cannot compile for the CPU: {}", found().advice());
    for (const char* part : {"TargetInfo", "Target", "TargetMC", "AsmPrinter"})
      call<void>(Llvm::initializer(part).c_str());
    triple_ = take_message(call("LLVMGetDefaultTargetTriple"));
    processor_ = take_message(call("LLVMGetHostCPUName"));
    features_ = take_message(call("LLVMGetHostCPUFeatures"));
    if (Handle text = nullptr; call<int>("LLVMGetTargetFromTriple", triple_.c_str(), &target_, &text))
      fail("LLVM cannot compile for {}: {}", triple_, take_message(text));
    // Since 18 the JIT's linker keeps an object's sections together, which shorter addresses rely on.
    constexpr int position_independent = 2, jit_default_model = 1, small_model = 3;
    relocation_ = major_version() >= 18 ? position_independent : 0;
    code_model_ = major_version() >= 18 ? small_model : jit_default_model;
    identity =
        fmt::format("LLVM {}.{}.{} {} {} {} {} O{} {} {}\n", found().version, found().minor, found().patch,
                    found().library.path(), triple_, processor_, features_, level, relocation_, code_model_);
  }

  /// A target machine serves one thread at a time, and is reused because it builds its tables slowly.
  Owned take_machine() {
    const std::scoped_lock lock(mutex_);
    if (idle_machines_.empty())
      return {call("LLVMCreateTargetMachine", target_, triple_.c_str(), processor_.c_str(), features_.c_str(),
                   level, relocation_, code_model_),
              [](Handle handle) { call<void>("LLVMDisposeTargetMachine", handle); }};
    Owned machine = std::move(idle_machines_.back());
    idle_machines_.pop_back();
    return machine;
  }

  static constexpr int level = 2;
  Handle target_ = nullptr;
  std::string triple_, processor_, features_;
  int relocation_ = 0, code_model_ = 0;
  Mutex mutex_;
  std::vector<Owned> idle_machines_;
};

/// LLVM's ORC JIT, as a linker. It is never shut down: other threads may run its code while the process
/// exits.
class Linker {
 public:
  static Linker& get() {
    static Linker& instance = *new Linker;
    return instance;
  }

  std::shared_ptr<const void> load(const std::string& object, const std::string& symbol) {
    std::shared_ptr<void> tracker;
    const std::scoped_lock lock(mutex_);
    tracker.reset(call("LLVMOrcJITDylibCreateResourceTracker", library_),
                  [this](Handle old) { unload(old); });
    check(call("LLVMOrcLLJITAddObjectFileWithRT", jit_, tracker.get(), buffer_of(object)));
    uint64_t address = 0;
    check(call("LLVMOrcLLJITLookup", jit_, &address, symbol.c_str()));
    return {tracker, reinterpret_cast<const void*>(address)};
  }

 private:
  Linker() {
    Compiler::get();
    check(call("LLVMOrcCreateLLJIT", &jit_, Handle{}));
    library_ = call("LLVMOrcLLJITGetMainJITDylib", jit_);
    // Kernels call the C library's rarer functions.
    Handle process = nullptr;
    check(call("LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess", &process,
               call<char>("LLVMOrcLLJITGetGlobalPrefix", jit_), Handle{}, Handle{}));
    call<void>("LLVMOrcJITDylibAddGenerator", library_, process);
  }

  void unload(Handle tracker) {
    const std::scoped_lock lock(mutex_);
    if (Handle error = call("LLVMOrcResourceTrackerRemove", tracker)) call<void>("LLVMConsumeError", error);
    call<void>("LLVMOrcReleaseResourceTracker", tracker);
    call<void>(
        "LLVMOrcSymbolStringPoolClearDeadEntries",
        call("LLVMOrcExecutionSessionGetSymbolStringPool", call("LLVMOrcLLJITGetExecutionSession", jit_)));
  }

  Mutex mutex_;
  Handle jit_ = nullptr, library_ = nullptr;
};

}  // namespace

int major_version() { return found().problem.empty() ? static_cast<int>(found().version) : 0; }

Component component() {
  if (major_version() == 0) return {"LLVM", false, found().advice()};
  return {"LLVM", true, fmt::format("{}, {}", found().version, found().library.path())};
}

const std::string& identity() { return Compiler::get().identity; }

std::string compile(const std::string& source, const std::string& entry, const std::string& symbol) {
  return Compiler::get().compile(source, entry, symbol);
}

std::shared_ptr<const void> load(const std::string& object, const std::string& symbol) {
  return Linker::get().load(object, symbol);
}

}  // namespace braze::detail::cpu::llvm
