#include <algorithm>
#include <array>
#include <set>
#include <tuple>
#include <utility>

#include "formats/export/graph.h"
#include "formats/torch/pickle.h"
#include "ir/base/located.h"

// torch.export.save has had three layouts around one schema:
//
//   PyTorch 2.6, 2.7   serialized_exported_program.json, and weights and constants as two files of torch.save
//   2.8                models/NAME.json, and those two files as data/{weights,constants}/NAME.pt
//   2.9 and later      models/NAME.json, and an entry for each storage, which JSON describes

namespace braze::detail::torch {
namespace {

/// A new minor version only adds to the schema, and what is added is refused where it is met.
constexpr int64_t schema_major = 8;

/// PyTorch 2.6 writes the floats that JSON lacks as bare words, where later versions write strings.
std::string quote_non_finite(std::string_view json) {
  constexpr std::array<std::string_view, 3> words{"NaN", "Infinity", "-Infinity"};
  std::string quoted;
  for (bool in_string = false; !json.empty();) {
    const auto is_next = [&](std::string_view word) { return json.starts_with(word); };
    const auto* word = in_string ? words.end() : std::ranges::find_if(words, is_next);
    const bool is_word = word != words.end();
    const std::string_view piece = is_word ? *word : json.substr(0, in_string && json[0] == '\\' ? 2 : 1);
    in_string ^= json[0] == '"';
    quoted.append(is_word, '"').append(piece).append(is_word, '"');
    json.remove_prefix(piece.size());
  }
  return quoted;
}

/// Runs `read` on an entry's JSON, and makes whatever goes wrong an error of that entry.
template <class Read>
void with_json(Zip& zip, const std::string& entry, Read read) {
  try {
    located_at(zip.location(entry), [&] { read(Json::parse(quote_non_finite(zip.text(entry)))); });
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail_at(zip.location(entry), "the entry is malformed: {}", message.substr(message.find(']') + 2, 200));
  }
}

/// A dict, and a class that flattens as one, has its keys as a JSON list in its `context`.
Json keys_of_tree(const Json& tree) {
  const Json& context = tree.at("context");
  const Json parsed = context.is_string() ? Json::parse(context.get<std::string>(), nullptr, false) : Json();
  return parsed.is_array() && parsed.size() == tree.at("children_spec").size() ? parsed : Json::array();
}

void add_result_keys(const Json& tree, const std::string& path, int depth, std::vector<std::string>& paths) {
  constexpr size_t longest = 200;
  if (depth > limits::archive_nesting) fail("results are nested more than {} deep", limits::archive_nesting);
  if (tree.at("type").is_null()) return paths.push_back(path);
  const Json keys = keys_of_tree(tree);
  const Json& children = array(tree.at("children_spec"));
  for (size_t i = 0; i < children.size(); ++i) {
    const bool has_key = i < keys.size() && keys[i].is_primitive();
    std::string step = path.empty() ? "" : std::to_string(i);
    if (has_key) step = keys[i].is_string() ? keys[i].get<std::string>() : keys[i].dump();
    add_result_keys(children[i], (path + (path.empty() ? "" : ".") + step).substr(0, longest), depth + 1,
                    paths);
  }
}

std::vector<std::string> result_keys(const Json& program) {
  const Json::json_pointer where("/graph_module/module_call_graph/0/signature/out_spec");
  std::vector<std::string> paths;
  if (!program.contains(where)) return paths;
  const Json versioned = Json::parse(program.at(where).get<std::string>());
  add_result_keys(versioned.at(1), {}, 0, paths);
  return paths;
}

class ExportArchive final : public Archive {
 public:
  explicit ExportArchive(Zip& zip) {
    if (zip.has("archive_format"))
      read_package(zip);
    else
      read_flat(zip);
    methods = {"forward"};
  }

  Method compile(const std::string& wanted) override {
    if (wanted != "forward") no_method(wanted);
    return forward_;
  }

 private:
  void read_flat(Zip& zip) {
    read_program(zip, "serialized_exported_program.json", [&] {
      read_pickled(zip, "serialized_state_dict.pt", Role::buffer);
      read_pickled(zip, "serialized_constants.pt", Role::constant);
    });
    // This layout has no outer folder, so the one that Zip leaves out of names is `extra_files`.
    for (const std::string& entry : zip.list(""))
      if (entry != "version" && !entry.starts_with("serialized_")) extra_files[entry] = zip.text(entry);
  }

  void read_package(Zip& zip) {
    const std::vector<std::string> models = zip.list("models/");
    if (models.empty() && !zip.list("data/aotinductor/").empty())
      fail_at(in_file(zip.name()),
              "this is a package that AOTInductor compiled; save the program itself with "
              "torch.export.save");
    if (const std::string version = zip.text("archive_version"); version != "0")
      fail_at(zip.location("archive_version"),
              "version {:.20} of the .pt2 format is not supported; braze reads 0", version);
    const std::string model =
        models.size() == 1 ? models[0].substr(0, models[0].rfind('.')).substr(7) : "model";
    read_program(zip, "models/" + model + ".json", [&] {
      for (const auto& [kind, role] :
           {std::pair("weights", Role::buffer), std::pair("constants", Role::constant)}) {
        const std::string folder = fmt::format("data/{}/", kind);
        if (zip.has(folder + model + ".pt"))
          read_pickled(zip, folder + model + ".pt", role);
        else
          read_described(zip, folder, fmt::format("{}_{}_config.json", model, kind), role);
      }
    });
  }

  template <class ReadTensors>
  void read_program(Zip& zip, const std::string& entry, ReadTensors read_tensors) {
    with_json(zip, entry, [&](const Json& program) {
      check_version(program);
      read_signature(program.at("graph_module"));
      read_tensors();
      forward_ = convert_program(program, members, zip.name() + "/" + entry);
      forward_.result_keys = result_keys(program);
    });
  }

  void read_signature(const Json& module) {
    const Json& graph = module.at("graph");
    std::set<std::string> used;
    const auto note = [&](const Json& argument) {
      std::ranges::move(tensors_in(argument), std::inserter(used, used.end()));
    };
    for (const Json& output : array(graph.at("outputs"))) note(output);
    for (const Json& node : array(graph.at("nodes")))
      for (const Json& input : array(node.at("inputs"))) note(input.at("arg"));
    for (const Json& spec : array(module.at("signature").at("input_specs"))) {
      if (const auto buffer = spec.find("buffer"); buffer != spec.end())
        buffer_persists_[buffer->at("buffer_name").get<std::string>()] = buffer->at("persistent").get<bool>();
      if (const auto found = spec.find("parameter");
          found != spec.end() && used.contains(found->at("arg").at("name").get<std::string>()))
        used_parameters_.insert(found->at("parameter_name").get<std::string>());
    }
  }

  void check_version(const Json& program) {
    const int64_t major = integer(program.at("schema_version").at("major"));
    const int64_t minor = integer(program.at("schema_version").at("minor"));
    if (major != schema_major)
      fail("schema version {}.{} is not supported; braze reads version {}.x, which PyTorch writes since 2.6",
           major, minor, schema_major);
    format = fmt::format("torch.export, schema {}.{}", major, minor);
  }

  /// `entry` is a zip file of its own, which stays in memory for as long as its tensors are unread.
  void read_pickled(Zip& zip, const std::string& entry, Role role) {
    const std::shared_ptr<const Blob> blob = zip.blob(entry);
    if (blob->bytes == 0) return;
    auto tensors = read_saved_tensors(*Zip::parse(blob->contents(), zip.name() + "/" + entry)).tensors;
    // As in the later layout, so that a tied parameter has the same first name in both.
    std::ranges::sort(tensors, {}, [](const auto& named) -> const std::string& { return named.first; });
    for (const auto& [key, saved] : tensors) {
      if (!saved.problem.empty())
        fail_at(zip.location(entry), "'{}' is {}, which is not supported", key, saved.problem);
      add_tensor(key, saved.tensor, saved.is_parameter ? Role::parameter : role, saved.requires_grad);
    }
  }

  void read_described(Zip& zip, const std::string& folder, const std::string& config, Role role) {
    with_json(zip, folder + config, [&](const Json& json) {
      for (const auto& [key, payload] : json.at("config").items()) {
        const std::string entry = folder + payload.at("path_name").template get<std::string>();
        try {
          add_described(zip, entry, key, payload, role);
        } catch (const Error& error) {
          fail_at(error.located() ? error.location() : zip.location(entry), "tensor '{}': {}", key,
                  error.message());
        }
      }
    });
  }

  void add_described(Zip& zip, const std::string& entry, const std::string& key, const Json& payload,
                     Role role) {
    if (payload.at("use_pickle").get<bool>()) fail("tensor subclasses and script objects are not supported");
    const Json& meta = payload.at("tensor_meta");
    TensorType type = tensor_type(meta).tensor;
    for (const Json& stride : array(meta.at("strides"))) type.strides.push_back(integer(stride.at("as_int")));
    const int64_t offset = integer(meta.at("storage_offset").at("as_int"));
    add_tensor(key, Datum(std::make_shared<StoredTensor>(zip.blob(entry), type, offset)),
               payload.at("is_param").get<bool>() ? Role::parameter : role,
               meta.at("requires_grad").get<bool>());
  }

  void add_tensor(const std::string& key, const Datum& tensor, Role role, bool requires_grad) {
    Member member{.name = key, .role = role, .value = tensor, .requires_grad = requires_grad};
    if (role == Role::parameter) {
      // The file does not say which names are one parameter, but export uses only one name of each.
      const StoredTensor& stored = StoredTensor::of(tensor);
      const auto [earlier, is_new] = parameters_.try_emplace(
          {stored.blob.get(), stored.offset, stored.layout.sizes, stored.layout.strides, requires_grad},
          members.size(), false);
      auto& [first, is_used] = earlier->second;
      const bool is_another = used_parameters_.contains(key) && std::exchange(is_used, true);
      if (!is_new && !is_another) return members[first].aliases.push_back(key);
    } else if (const auto buffer = buffer_persists_.find(key); buffer != buffer_persists_.end()) {
      member.role = Role::buffer;
      member.persistent = buffer->second;
    } else if (role == Role::buffer) {
      member.persistent = true;
    }
    members.push_back(std::move(member));
  }

  std::map<std::string, bool> buffer_persists_;
  std::set<std::string> used_parameters_;
  /// For a layout and `requires_grad`: the first member with them, and whether the graph uses a name of it.
  std::map<std::tuple<const Blob*, int64_t, Shape, Shape, bool>, std::pair<size_t, bool>> parameters_;
  Method forward_;
};

}  // namespace

std::unique_ptr<Archive> read_export(const std::shared_ptr<Zip>& zip) {
  return std::make_unique<ExportArchive>(*zip);
}

}  // namespace braze::detail::torch
