#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <memory>

#include "formats/files.h"
#include "ir/base/error.h"
#include "runtime/cpu/headroom.h"
#include "runtime/cpu/shared_library.h"
#include "runtime/cuda/abi.h"
#include "runtime/cuda/toolkit.h"

namespace braze::detail::cuda {
namespace {

using namespace nvrtc;

class Nvrtc {
 public:
  static const Nvrtc& probe(Toolkit newest) {
    return newest == Toolkit::cuda12 ? instance<Toolkit::cuda12>() : instance<Toolkit::cuda13>();
  }
  static const Nvrtc& get(Toolkit newest) {
    const Nvrtc& nvrtc = probe(newest);
    if (!nvrtc.problem.empty()) throw Error(nvrtc.problem);
    return nvrtc;
  }

  std::string version() const { return fmt::format("{}.{}", major_, minor_); }
  const std::string& path() const { return library_.path(); }
  std::vector<std::string> options_for(const std::string& arch) const;
  CudaCode compile(const std::string& source, const std::string& arch) const;

  std::string problem;
  std::vector<int> architectures;

 private:
  template <Toolkit Newest>
  static const Nvrtc& instance() {
    static const Nvrtc& nvrtc = *new Nvrtc(Newest);  // Usable by exit handlers.
    return nvrtc;
  }

  explicit Nvrtc(Toolkit newest)
      : library_("BRAZE_NVRTC", toolkit_candidates("libnvrtc", newest), compiler_library_bytes) {
    try {
      open();
    } catch (const Error& error) {
      problem = error.message();
    }
  }

  void open();
  void check(Result result, const char* call) const {
    if (result != Result::success) fail("{} failed: {}", call, nvrtcGetErrorString(result));
  }
  std::string fetch(ProgramHandle program, Result (*get_size)(ProgramHandle, size_t*),
                    Result (*get)(ProgramHandle, char*), const char* what) const {
    size_t size = 0;
    check(get_size(program, &size), what);
    std::string bytes(size, '\0');
    if (size > 0) check(get(program, bytes.data()), what);
    return bytes;
  }
  std::string builtins_name() const { return "libnvrtc-builtins.so." + version(); }

  int major_ = 0, minor_ = 0;
  SharedLibrary library_;
  BRAZE_NVRTC_FUNCTIONS(BRAZE_DECLARE_FUNCTION)
};

void Nvrtc::open() {
  if (!library_.found())
    fail(
        "NVRTC was not found ({}). Install the CUDA toolkit 12 or 13, or only NVRTC: NVIDIA's package is "
        "cuda-nvrtc, as is conda-forge's",
        library_.failure());
  BRAZE_NVRTC_FUNCTIONS(BRAZE_BIND_FUNCTION)
  check(nvrtcVersion(&major_, &minor_), "nvrtcVersion");
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count), "nvrtcGetNumSupportedArchs");
  architectures.resize(count);
  check(nvrtcGetSupportedArchs(architectures.data()), "nvrtcGetSupportedArchs");
  std::sort(architectures.begin(), architectures.end());
  // NVRTC opens its builtins by name, which the loader may not find beside it unless they are loaded already.
  const SharedLibrary builtins("BRAZE_NVRTC_BUILTINS", {folder_of(library_.path()) + builtins_name()});
}

/// The number that stands just before `label` in `line`, or 0.
int64_t number_before(std::string_view line, std::string_view label) {
  const size_t end = line.find(label);
  if (end == std::string_view::npos || end == 0) return 0;
  int64_t number = 0;
  std::from_chars(line.data() + line.rfind(' ', end - 1) + 1, line.data() + end, number);
  return number;
}

/// Takes ptxas's statistics out of `log`; what remains are warnings.
void read_log(std::string_view log, CudaCode& compiled) {
  while (!log.empty()) {
    const std::string_view line = log.substr(0, log.find('\n'));
    log.remove_prefix(std::min(line.size() + 1, log.size()));
    if (line.starts_with("ptxas info") || line.find(" bytes stack frame") != std::string_view::npos) {
      compiled.registers = std::max(compiled.registers, static_cast<int>(number_before(line, " registers")));
      compiled.spill_bytes +=
          number_before(line, " bytes spill stores") + number_before(line, " bytes spill loads");
    } else if (!line.empty()) {
      compiled.log.append(line).append("\n");
    }
  }
}

std::vector<std::string> Nvrtc::options_for(const std::string& arch) const {
  std::vector<std::string> options = {"--gpu-architecture=" + arch, "--fmad=false"};
  if (arch.starts_with("sm_")) options.push_back("--ptxas-options=-v");
  if (std::pair(major_, minor_) >= std::pair(12, 4)) options.push_back("--minimal");
  // NVRTC's own cache would initialise the driver, and a hit comes without ptxas's statistics.
  if (std::pair(major_, minor_) >= std::pair(12, 9)) options.push_back("--no-cache");
  return options;
}

CudaCode Nvrtc::compile(const std::string& source, const std::string& arch) const {
  const bool real = arch.starts_with("sm_");
  const std::vector<std::string> texts = options_for(arch);
  std::vector<const char*> options;
  for (const std::string& text : texts) options.push_back(text.c_str());

  const Headroom room(source);
  ProgramHandle program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr), "nvrtcCreateProgram");
  const std::unique_ptr<ProgramHandle, Result (*)(ProgramHandle*)> owner(&program, nvrtcDestroyProgram);
  const Result result = nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  CudaCode compiled;
  read_log(fetch(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog, "nvrtcGetProgramLog").c_str(),
           compiled);
  if (result == Result::builtin_operation_failure)
    fail("NVRTC ({}) cannot load {}. Put that file, which is shipped with it, in the same folder",
         library_.path(), builtins_name());
  if (result == Result::invalid_option)
    fail("NVRTC {} cannot compile for {}; it knows sm_{} to sm_{}: {}", version(), arch,
         architectures.front(), architectures.back(), compiled.log);
  if (result != Result::success) fail("NVRTC failed with {}:\n{}", nvrtcGetErrorString(result), compiled.log);
  compiled.ptx = fetch(program, nvrtcGetPTXSize, nvrtcGetPTX, "nvrtcGetPTX").c_str();
  if (real) compiled.cubin = fetch(program, nvrtcGetCUBINSize, nvrtcGetCUBIN, "nvrtcGetCUBIN");
  return compiled;
}

}  // namespace

CudaCode compile_for(Toolkit newest, const std::string& source, const std::string& arch) {
  return Nvrtc::get(newest).compile(source, arch);
}

CudaCode compile_for(const std::string& source, const std::string& arch) {
  int capability = 0;
  const char* digits = arch.c_str() + (arch.find('_') + 1);
  const bool is_number = std::from_chars(digits, arch.c_str() + arch.size(), capability).ec == std::errc();
  return compile_for(is_number ? newest_for_architecture(capability) : Toolkit::cuda13, source, arch);
}

bool nvrtc_available() { return Nvrtc::probe(Toolkit::cuda13).problem.empty(); }

std::vector<int> architectures(Toolkit newest) { return Nvrtc::get(newest).architectures; }

std::string nvrtc_version(Toolkit newest) { return Nvrtc::get(newest).version(); }

std::string nvrtc_identity(Toolkit newest, const std::string& arch) {
  const Nvrtc& nvrtc = Nvrtc::get(newest);
  // NVRTC does not tell its patch level, but its file's size does.
  std::error_code ignored;
  return fmt::format("NVRTC {} {} {} {}\n", nvrtc.version(), nvrtc.path(),
                     std::filesystem::file_size(nvrtc.path(), ignored),
                     fmt::join(nvrtc.options_for(arch), " "));
}

void load_compiler() {
  const Toolkit newest = newest_for_first_gpu();
  [[maybe_unused]] static const CudaCode warm_up =
      compile_for(newest, "extern \"C\" __global__ void warm_up(float* x) { *x = expf(*x); }",
                  fmt::format("sm_{}", architectures(newest).back()));
}

Component nvrtc_component(Toolkit newest) {
  const Nvrtc& nvrtc = Nvrtc::probe(newest);
  if (!nvrtc.problem.empty()) return {"NVRTC", false, nvrtc.problem};
  return {"NVRTC", true,
          fmt::format("{}, sm_{} to sm_{}, {}", nvrtc.version(), nvrtc.architectures.front(),
                      nvrtc.architectures.back(), nvrtc.path())};
}

}  // namespace braze::detail::cuda
