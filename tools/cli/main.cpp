#include <CLI/CLI.hpp>

#include <algorithm>
#include <cstdio>
#include <map>

#include "tools/cli/commands.h"
#include "tools/cli/text.h"

namespace braze::cli {
namespace {

constexpr int failure_status = 1, usage_status = 2;

constexpr const char* examples = R"(Examples:
  braze run model.ir --verify
  braze run model.ir --inputs in.safetensors --output out.safetensors --grad
  braze inspect model.pt
  braze fuse model.ir --shape 'x=f32[64,128]'
  braze emit model.ir --target ptx --arch sm_90

`braze COMMAND --help` lists a command's options.
Exit status: 0 on success, 1 for a bad graph or input, 2 for wrong usage.)";

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "braze " BRAZE_VERSION);
    app_.footer(examples);
    app_.get_formatter()->column_width(36);
    app_.require_subcommand(0, 1);
    add_run();
    add_bench();
    add_inspection();
    add_derivative("grad", "Print the backward graph, which takes grad_out0, ... after the inputs", grad);
    add_derivative("jvp", "Print the forward-mode graph, which takes tangent_NAME, ... after the inputs",
                   jvp);
    add_opt();
    add_command("info", "Say which of GPU, driver, NVRTC and LLVM were found, and how to get the rest", info);
    add_command("cache", "Show the disk cache of compiled kernels", cache)
        .add_flag("--clear", settings_.clear, "Remove every kernel from it");
  }

  int execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      if (argc > 1 && argv[1][0] != '-' && !is_command(argv[1]))
        throw UsageError(fmt::format("unknown command '{}'", argv[1]));
      throw UsageError(error.what());
    }
    if (app_.get_subcommands().empty()) {
      fmt::print(stderr, "{}", app_.help());
      return usage_status;
    }
    const Command command = commands_.at(app_.get_subcommands().front());
    check_files(settings_, command == run);
    command(settings_);
    return 0;
  }

 private:
  using Command = void (*)(const Settings&);

  bool is_command(std::string_view word) const {
    return std::any_of(commands_.begin(), commands_.end(),
                       [&](const auto& command) { return command.first->get_name() == word; });
  }

  CLI::App& add_command(const char* name, const char* description, Command command) {
    CLI::App* app = app_.add_subcommand(name, description);
    app->footer("");
    commands_[app] = command;
    return *app;
  }

  /// An option that may be repeated, and takes one word each time.
  static CLI::Option* add_many(CLI::App& app, const char* name, std::vector<std::string>& into,
                               const char* form, const char* description) {
    return app.add_option(name, into, description)->type_name(form)->allow_extra_args(false);
  }

  static CLI::Option* add_file(CLI::App& app, const char* name, std::string& into, const char* description) {
    return app.add_option(name, into, description)->type_name("FILE");
  }

  void add_model_options(CLI::App& app) {
    CLI::Option* const state =
        add_many(app, "--state", settings_.states, "FILE",
                 "A saved state or a state_dict, a shard of one, or their .json index");
    CLI::Option* const train = app.add_flag_callback(
        "--train", [this] { settings_.training = true; }, "Put every submodule in training mode");
    for (CLI::Option* option : {
             app.add_option("--method", settings_.method, "The method of a .pt (default forward)")
                 ->type_name("NAME"),
             state,
             app.add_flag("--allow-missing", settings_.allow_missing,
                          "Let --state lack parameters and buffers, which keep their values")
                 ->needs(state),
             train,
             app.add_flag_callback(
                    "--eval", [this] { settings_.training = false; },
                    "Put every submodule in evaluation mode")
                 ->excludes(train),
         })
      option->group("Model");
  }

  CLI::App& add_graph_command(const char* name, const char* description, Command command) {
    CLI::App& app = add_command(name, description, command);
    add_file(app, "GRAPH", settings_.graph, "A .pt or .pt2, graph text or a saved graph; - is standard input")
        ->required(command != opt);
    for (CLI::Option* option : {
             add_file(app, "--inputs", settings_.inputs,
                      "A safetensors, .npz or torch.save file of inputs; without it, they are random"),
             add_many(app, "--input", settings_.input_files, "NAME=FILE", "One tensor, as from a .npy file"),
             add_many(app, "--shape", settings_.shapes, "NAME=TYPE", "A random tensor, as in x=f32[4,4]"),
             add_many(app, "--set", settings_.values, "NAME=VALUE", "A number, list or string, as in n=3"),
             app.add_option("--seed", settings_.seed, "For random inputs and random ops (default 0)"),
             app.add_flag("--positive", settings_.positive, "Draw random inputs from (0, 1), not (-1, 1)"),
         })
      option->group("Inputs");
    add_model_options(app);
    for (CLI::Option* option : {
             app.add_flag_callback(
                 "--no-fuse", [this] { settings_.options.fuse = false; }, "Compile each op on its own"),
             app.add_flag("--keep-float", settings_.options.keep_float,
                          "Do not round halves between fused ops"),
             app.add_flag("--tf32", settings_.options.allow_tf32,
                          "Let a GPU multiply float32 matrices in TF32"),
             app.add_flag("--float-atomics", settings_.options.float_atomics,
                          "Let a GPU add through indices in any order, so that sums no longer repeat"),
             app.add_option_function<std::string>(
                    "--default-dtype",
                    [this](const std::string& name) { settings_.options.default_dtype = dtype_named(name); },
                    "PyTorch's default dtype, for a .pt or text (default f32)")
                 ->check(CLI::IsMember({"f64", "f32", "f16", "bf16"})),
         })
      option->group("Compilation");
    return app;
  }

  CLI::Option* add_device(CLI::App& app, const char* description) {
    const auto is_device = [](const std::string& name) {
      const bool numbered = name.starts_with("cuda:") && name.size() > 5 && name.size() < 9 &&
                            name.find_first_not_of("0123456789", 5) == std::string::npos;
      return name == "cpu" || name == "cuda" || numbered ? "" : "'" + name + "' is not cpu, cuda or cuda:N";
    };
    return app.add_option("--device", settings_.device, description)
        ->type_name("cpu|cuda[:N]")
        ->check(is_device);
  }

  void add_execution(CLI::App& app) {
    add_device(app, "Where to run (default cpu)");
    app.add_flag("--interpret", settings_.interpret, "Use the op-by-op reference evaluator, on the CPU");
    app.add_option("--threads", settings_.threads, "CPU threads (default: all)")
        ->check(CLI::Range(1, 4096).description(""));
  }

  CLI::Option* add_wrt(CLI::App& app) {
    return add_many(app, "--wrt", settings_.wrt, "X,Y",
                    "The inputs to differentiate by (default: all floating); `parameters` for a model's "
                    "trainable ones")
        ->delimiter(',');
  }

  CLI::Option* add_of(CLI::App& app) {
    return add_many(app, "--of", settings_.of, "OUT0,OUT1",
                    "The results to differentiate (default: all floating)")
        ->delimiter(',');
  }

  CLI::Option* add_grad(CLI::App& app) {
    CLI::Option* flag = app.add_flag("--grad", settings_.grad, "Forward and backward");
    add_wrt(app)->needs(flag);
    return flag;
  }

  void add_graph_output(CLI::App& app) {
    add_file(app, "-o,--output", settings_.output,
             "Save the graph with its weights; as text if FILE ends in .ir");
  }

  void add_run() {
    CLI::App& app = add_graph_command("run", "Run a graph, and summarise or save its results", run);
    add_file(app, "-o,--output", settings_.output,
             "Save the results as safetensors or .npz, or a single one as .npy");
    add_execution(app);
    CLI::Option* grad_flag = add_grad(app);
    add_of(app)->needs(grad_flag);
    app.add_flag("--verify", settings_.verify, "Compare with the reference evaluator")
        ->excludes("--interpret");
    add_file(app, "--expect", settings_.expect, "Compare with saved results");
    app.add_option("--tolerance", settings_.tolerance,
                   "Allow |got - want| <= T * (|want| + 1) (default: by dtype)")
        ->type_name("T");
    add_file(app, "--save-state", settings_.save_state,
             "Save a model's parameters, buffers and changing attributes after the call");
    add_file(app, "--report", settings_.report, "Save the counts of kernels and library calls as JSON");
  }

  void add_bench() {
    CLI::App& app = add_graph_command("bench", "Time whole calls of a graph, and its compilation", bench);
    add_execution(app);
    add_grad(app);
    app.add_option("--seconds", settings_.seconds, "How long to measure (default 0.5)")
        ->check(CLI::Range(0.0, 3600.0).description(""));
    app.add_flag("--json", settings_.json, "Print JSON");
  }

  void add_inspection() {
    constexpr const char* plan_for = "The device to plan for, which need not be present (default cpu)";
    add_graph_command(
        "inspect", "List a model's inputs, outputs, state and ops, and every op that is unsupported", inspect)
        .add_option("--extra", settings_.extra, "Print one of the archive's extra files instead")
        ->type_name("NAME");
    add_graph_output(
        add_graph_command("trace", "Print the graph specialised to its inputs, every value typed", trace));

    CLI::App& fusing =
        add_graph_command("fuse", "Print the graph with its fusion groups and what they save", fuse);
    add_device(fusing, plan_for);
    add_grad(fusing);

    CLI::App& explaining =
        add_graph_command("explain", "Describe each kernel, and why fusion stopped where it did", explain);
    add_device(explaining, plan_for);
    add_grad(explaining);
    explaining.add_flag("--dot", settings_.dot, "Draw the groups for Graphviz");

    CLI::App& emitting = add_graph_command("emit", "Print the generated code; needs no GPU", emit);
    emitting.add_option("--target", settings_.target, "The language (default cuda)")
        ->check(CLI::IsMember({"cuda", "ptx", "llvm"}));
    emitting.add_option("--arch", settings_.arch, "The GPU architecture, for PTX (default sm_90)");
    emitting
        .add_option("--cubins", settings_.cubins,
                    "With --target ptx, write kernel N's machine code to DIR/N.cubin")
        ->check(CLI::Validator(CLI::ExistingDirectory).description(""))
        ->type_name("DIR");
    add_grad(emitting);
  }

  void add_derivative(const char* name, const char* description, Command command) {
    CLI::App& app = add_graph_command(name, description, command);
    add_wrt(app);
    add_of(app);
    add_graph_output(app);
  }

  void add_opt() {
    CLI::App& app =
        add_graph_command("opt", "Rewrite a graph with named passes or rules; print or save it", opt);
    add_many(app, "--passes", settings_.passes, "A,B", "The passes and pipeline stages to run, in order")
        ->delimiter(',');
    app.add_flag("--list", settings_.list, "Describe the passes and stages");
    add_many(app, "--rules", settings_.rules, "FILE", "Rewrite rules to apply before the passes");
    add_file(app, "--weights", settings_.weights, "A file of tensors to save with the graph");
    add_graph_output(app);
  }

  CLI::App app_{"braze fuses tensor programs into few kernels, and compiles them for a CPU or a GPU.",
                "braze"};
  Settings settings_;
  std::map<const CLI::App*, Command> commands_;
};

}  // namespace
}  // namespace braze::cli

int main(int argc, char** argv) {
  using namespace braze::cli;
  try {
    const int status = CommandLine().execute(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout))
      throw error_in({}, "cannot write to standard output");
    return status;
  } catch (const UsageError& error) {
    fmt::print(stderr, "error: {}\nRun with --help for the commands and their options.\n", error.what());
    return usage_status;
  } catch (const braze::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
  } catch (const braze::InternalError& error) {
    fmt::print(stderr, "{}\nThis is a bug in braze.\n", error.what());
  } catch (const std::bad_alloc&) {
    fmt::print(stderr, "error: out of memory\n");
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
  }
  return failure_status;
}
