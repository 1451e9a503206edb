#include "runtime/cpu/onednn.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "ir/base/locks.h"
#include "runtime/cpu/product.h"
#include "runtime/cpu/shared_library.h"
#include "runtime/exec/tensor.h"

namespace braze::detail::cpu::onednn {
namespace {

// The values of oneDNN's enumerations that are the same in both versions.
constexpr int engine_cpu = 1, stream_in_order = 1, type_f32 = 3, tag_any = 1, scratchpad_of_user = 1;
constexpr int forward_inference = 96, convolution_direct = 0x1, deconvolution_direct = 0xa;
constexpr int query_name = 8, query_input = 129, query_weight = 131, query_result = 133,
              query_scratchpad = 136;
constexpr int argument_input = 1, argument_result = 17, argument_weight = 33, argument_bias = 41,
              argument_scratchpad = 80;

using Dims = std::array<int64_t, 12>;
using Handle = std::shared_ptr<void>;
using Destroy = int (*)(void*);

struct ExecutionArgument {
  int kind;
  void* memory;
};

/// Version 2 has the caller hold its descriptors, as structures that are smaller than these.
template <size_t bytes>
struct alignas(16) Structure {
  std::array<std::byte, bytes> contents{};
};

struct Api {
  explicit Api(const SharedLibrary& library) : library(library) {
    if (is_version_2)
      v2 = {library.require("dnnl_post_ops_append_sum"),
            {library.require("dnnl_dilated_convolution_forward_desc_init"),
             library.require("dnnl_dilated_deconvolution_forward_desc_init")},
            library.require("dnnl_primitive_desc_create")};
    else
      v3 = {library.require("dnnl_memory_desc_destroy"),
            library.require("dnnl_post_ops_append_sum"),
            {library.require("dnnl_convolution_forward_primitive_desc_create"),
             library.require("dnnl_deconvolution_forward_primitive_desc_create")}};
    find_block_tags();
    if (engine_create(&engine, engine_cpu, 0) != 0) fail("oneDNN has no CPU engine");
  }

  /// The numbers of format tags differ between versions, but their names do not.
  void find_block_tags() {
    const char* (*name_of_tag)(int) = library.require("dnnl_fmt_tag2str");
    std::map<std::string, std::pair<size_t, int64_t>> wanted;
    for (const size_t rank : {3, 4, 5})
      for (const int64_t block : {4, 8, 16})
        wanted[fmt::format("{}{}b", std::string_view("aBcde").substr(0, rank), block)] = {rank, block};
    for (int tag = 0; block_tags.size() < wanted.size(); ++tag) {
      if (tag == 4096) fail("oneDNN lacks a format with channels in blocks");
      if (const auto found = wanted.find(name_of_tag(tag)); found != wanted.end())
        block_tags[found->second] = tag;
    }
  }

  const SharedLibrary& library;
  bool is_version_2 = library.find("dnnl_memory_desc_init_by_tag") != nullptr;
  void* engine = nullptr;
  std::map<std::pair<size_t, int64_t>, int> block_tags;  ///< By rank and block.

  int (*engine_create)(void**, int kind, size_t index) = library.require("dnnl_engine_create");
  int (*stream_create)(void**, void* engine, unsigned flags) = library.require("dnnl_stream_create");
  int (*stream_wait)(void*) = library.require("dnnl_stream_wait");
  /// The first argument is a structure to fill in version 2, and the place for a handle in version 3.
  int (*format_by_tag)(void*, int rank, const int64_t* sizes, int type,
                       int tag) = library.require(is_version_2 ? "dnnl_memory_desc_init_by_tag"
                                                               : "dnnl_memory_desc_create_with_tag");
  int (*format_by_strides)(void*, int rank, const int64_t* sizes, int type, const int64_t* strides) =
      library.require(is_version_2 ? "dnnl_memory_desc_init_by_strides"
                                   : "dnnl_memory_desc_create_with_strides");
  size_t (*format_bytes)(const void*) = library.require("dnnl_memory_desc_get_size");
  int (*format_equal)(const void*, const void*) = library.require("dnnl_memory_desc_equal");
  int (*memory_create)(void**, const void* format, void* engine,
                       void* data) = library.require("dnnl_memory_create");
  int (*attributes_create)(void**) = library.require("dnnl_primitive_attr_create");
  int (*set_scratchpad_mode)(void*, int mode) = library.require("dnnl_primitive_attr_set_scratchpad_mode");
  int (*set_post_ops)(void*, const void* post_ops) = library.require("dnnl_primitive_attr_set_post_ops");
  int (*post_ops_create)(void**) = library.require("dnnl_post_ops_create");
  int (*reorder_recipe)(void**, const void* from, void* from_engine, const void* to, void* to_engine,
                        const void* attributes) = library.require("dnnl_reorder_primitive_desc_create");
  int (*recipe_query)(const void*, int what, int index,
                      void* result) = library.require("dnnl_primitive_desc_query");
  const void* (*recipe_format)(const void*, int what,
                               int index) = library.require("dnnl_primitive_desc_query_md");
  int (*primitive_create)(void**, const void* recipe) = library.require("dnnl_primitive_create");
  int (*primitive_execute)(const void*, void* stream, int count,
                           const ExecutionArgument* arguments) = library.require("dnnl_primitive_execute");
  Destroy stream_destroy = library.require("dnnl_stream_destroy");
  Destroy memory_destroy = library.require("dnnl_memory_destroy");
  Destroy attributes_destroy = library.require("dnnl_primitive_attr_destroy");
  Destroy post_ops_destroy = library.require("dnnl_post_ops_destroy");
  Destroy recipe_destroy = library.require("dnnl_primitive_desc_destroy");
  Destroy primitive_destroy = library.require("dnnl_primitive_destroy");

  // The arrays hold the functions for convolution and for transposed convolution.
  struct {
    int (*append_sum)(void*, float scale);
    int (*describe[2])(void*, int direction, int algorithm, const void* input, const void* weight,
                       const void* bias, const void* result, const int64_t* strides, const int64_t* gaps,
                       const int64_t* before, const int64_t* after);
    int (*recipe)(void**, const void* description, const void* attributes, void* engine, const void* hint);
  } v2{};
  struct {
    Destroy format_destroy;
    int (*append_sum)(void*, float scale, int32_t zero_point, int type);
    int (*recipe[2])(void**, void* engine, int direction, int algorithm, const void* input,
                     const void* weight, const void* bias, const void* result, const int64_t* strides,
                     const int64_t* gaps, const int64_t* before, const int64_t* after,
                     const void* attributes);
  } v3{};
};

/// Never destroyed, since plans with static lifetime hold its objects. Null if oneDNN cannot be used.
const Api* open_api() {
  const ForkDelay delay;
  static const Api* const instance = []() -> const Api* {
    try {
      const SharedLibrary* library = onednn_library();
      return library ? new Api(*library) : nullptr;
    } catch (const Error&) {
      return nullptr;
    }
  }();
  return instance;
}

const Api& api() { return *open_api(); }

void check(int status) {
  if (status != 0) fail("oneDNN failed with status {}{}", status, status == 1 ? ": out of memory" : "");
}

template <class... Parameters, class... Arguments>
Handle create(int (*function)(void**, Parameters...), Destroy destroy, Arguments... arguments) {
  void* made = nullptr;
  check(function(&made, arguments...));
  return {made, destroy};
}

Dims dims_of(const Shape& values) {
  Dims dims{};
  std::ranges::copy(values, dims.begin());
  return dims;
}

template <class Last>
Format make_format(int (*function)(void*, int, const int64_t*, int, Last), const Shape& sizes,
                   std::type_identity_t<Last> last) {
  const auto fill = [&](void* place) {
    check(function(place, static_cast<int>(sizes.size()), dims_of(sizes).data(), type_f32, last));
  };
  if (api().is_version_2) {
    auto structure = std::make_shared<Structure<1024>>();
    fill(structure.get());
    return Format(std::move(structure));
  }
  void* made = nullptr;
  fill(static_cast<void*>(&made));
  return Format(Handle(made, api().v3.format_destroy));
}

/// Scratch memory is ours to give, because that of oneDNN's own is not safe to share by threads.
Handle make_attributes(bool accumulates) {
  const Api& dnn = api();
  Handle attributes = create(dnn.attributes_create, dnn.attributes_destroy);
  check(dnn.set_scratchpad_mode(attributes.get(), scratchpad_of_user));
  if (!accumulates) return attributes;
  const Handle post_ops = create(dnn.post_ops_create, dnn.post_ops_destroy);
  check(dnn.is_version_2 ? dnn.v2.append_sum(post_ops.get(), 1) : dnn.v3.append_sum(post_ops.get(), 1, 0, 0));
  check(dnn.set_post_ops(attributes.get(), post_ops.get()));
  return attributes;
}

struct Buffer {
  int kind;
  const void* format;
  const void* data;
};

void execute(const void* primitive, const void* recipe, std::vector<Buffer> buffers) {
  const ForkDelay delay;
  const Api& dnn = api();
  const void* scratch_format = dnn.recipe_format(recipe, query_scratchpad, 0);
  const Storage scratch(cpu_device(), scratch_format ? dnn.format_bytes(scratch_format) : 0);
  if (scratch.data()) buffers.push_back({argument_scratchpad, scratch_format, scratch.data()});
  std::vector<Handle> memories;
  std::vector<ExecutionArgument> arguments;
  for (const auto& [kind, format, data] : buffers) {
    memories.push_back(
        create(dnn.memory_create, dnn.memory_destroy, format, dnn.engine, const_cast<void*>(data)));
    arguments.push_back({kind, memories.back().get()});
  }
  const Handle stream = create(dnn.stream_create, dnn.stream_destroy, dnn.engine, stream_in_order);
  check(dnn.primitive_execute(primitive, stream.get(), static_cast<int>(arguments.size()), arguments.data()));
  check(dnn.stream_wait(stream.get()));
}

}  // namespace

bool has_primitives() { return open_api() != nullptr; }

Format Format::any(const Shape& sizes) { return make_format(api().format_by_tag, sizes, tag_any); }

Format Format::strided(const Shape& sizes, const Shape& strides) {
  return make_format(api().format_by_strides, sizes, dims_of(strides).data());
}

Format Format::blocked(const Shape& sizes, int64_t block) {
  return make_format(api().format_by_tag, sizes, api().block_tags.at({sizes.size(), block}));
}

size_t Format::bytes() const { return api().format_bytes(get()); }

bool Format::operator==(const Format& other) const { return api().format_equal(get(), other.get()) != 0; }

void reorder(const Format& from_format, const void* from, const Format& to_format, void* to) {
  const ForkDelay delay;
  const Api& dnn = api();
  const Handle recipe = create(dnn.reorder_recipe, dnn.recipe_destroy, from_format.get(), dnn.engine,
                               to_format.get(), dnn.engine, make_attributes(false).get());
  const Handle primitive = create(dnn.primitive_create, dnn.primitive_destroy, recipe.get());
  execute(primitive.get(), recipe.get(),
          {{argument_input, from_format.get(), from}, {argument_result, to_format.get(), to}});
}

std::optional<Recipe> Recipe::find(const Format& input, const Shape& weight, const Format& result,
                                   int64_t channels, const ConvolutionShape& shape, bool accumulates) {
  const Api& dnn = api();
  const Dims strides = dims_of(shape.stride), before = dims_of(shape.padding);
  Dims gaps{}, after{};
  for (size_t i = 0; i < shape.stride.size(); ++i) {
    gaps[i] = shape.dilation[i] - 1;
    after[i] = shape.padding[i] - (shape.transposed ? shape.output_padding[i] : 0);
  }
  const Format weights = Format::any(weight), channel_values = Format::strided({channels}, {1});
  const void* bias = shape.transposed ? nullptr : channel_values.get();
  const Handle attributes = make_attributes(accumulates);
  const int algorithm = shape.transposed ? deconvolution_direct : convolution_direct;
  void* made = nullptr;
  int status = 0;
  if (dnn.is_version_2) {
    Structure<8192> description;
    status = dnn.v2.describe[shape.transposed](&description, forward_inference, algorithm, input.get(),
                                               weights.get(), bias, result.get(), strides.data(), gaps.data(),
                                               before.data(), after.data());
    if (status == 0) status = dnn.v2.recipe(&made, &description, attributes.get(), dnn.engine, nullptr);
  } else {
    status = dnn.v3.recipe[shape.transposed](&made, dnn.engine, forward_inference, algorithm, input.get(),
                                             weights.get(), bias, result.get(), strides.data(), gaps.data(),
                                             before.data(), after.data(), attributes.get());
  }
  if (status != 0) return std::nullopt;
  return Recipe(Handle(made, dnn.recipe_destroy));
}

Format Recipe::format(int query, int index) const {
  return Format({descriptor_, api().recipe_format(descriptor_.get(), query, index)});
}

Format Recipe::input() const { return format(query_input); }
Format Recipe::weight() const { return format(query_weight); }
Format Recipe::result() const { return format(query_result); }

bool Recipe::is_reference() const {
  const char* name = "";
  check(api().recipe_query(descriptor_.get(), query_name, 0, static_cast<void*>(&name)));
  return std::string_view(name).find("ref:") != std::string_view::npos;
}

Primitive::Primitive(Recipe recipe)
    : recipe_(std::move(recipe)),
      primitive_(create(api().primitive_create, api().primitive_destroy, recipe_.descriptor_.get())) {}

void Primitive::run(const void* input, const void* weight, const void* bias, void* result) const {
  std::vector<Buffer> buffers = {{argument_input, recipe_.input().get(), input},
                                 {argument_weight, recipe_.weight().get(), weight},
                                 {argument_result, recipe_.result().get(), result}};
  if (bias) buffers.push_back({argument_bias, recipe_.format(query_weight, 1).get(), bias});
  execute(primitive_.get(), recipe_.descriptor_.get(), std::move(buffers));
}

}  // namespace braze::detail::cpu::onednn
