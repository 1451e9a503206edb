#pragma once

#include <cstdint>

// What input may ask of braze. Each limit is far above real use, and low enough that the refusal comes
// quickly and in less than 2 GB. docs/limits.md lists them, with max_rank from ir/base/shape.h.

namespace braze::detail::limits {

/// From a pipe or a device, whose size is not known beforehand.
inline constexpr uint64_t stream_bytes = uint64_t{1} << 30;
/// Of graph text, and of an archive's entry that is not tensor data.
inline constexpr uint64_t text_bytes = uint64_t{256} << 20;
inline constexpr uint64_t safetensors_header_bytes = 100'000'000;

/// In one graph text.
inline constexpr int64_t text_nodes = 1'000'000, text_values = 1'000'000;
/// Of one list in text, such as a node's operands; and of one tensor constant.
inline constexpr int64_t text_items = 1'000'000, text_elements = int64_t{1} << 24;
/// Of blocks, subgraphs, types and constants in text, and of lists and tuples at run time.
inline constexpr int text_nesting = 200;
inline constexpr uint64_t node_attributes = 100;

inline constexpr int64_t tensor_elements = int64_t{1} << 56;
/// Tensors that one op splits a tensor into.
inline constexpr int64_t pieces = int64_t{1} << 18;
/// Of a list or tuple that a graph makes, with those of the lists in it; and of a string.
inline constexpr int64_t list_items = int64_t{1} << 20, string_bytes = int64_t{1} << 24;

/// Times that one call needs a tensor's value on the host, in code that is differentiated.
inline constexpr uint64_t reads_under_gradient = 64;

/// All entries of an archive together may expand to so many bytes, plus so many times the file's size.
inline constexpr uint64_t free_expansion_bytes = uint64_t{64} << 20, expansion_ratio = 100;
/// Objects in one pickle, and values made from them: a pickle can name one list any number of times.
inline constexpr int64_t pickled_objects = int64_t{1} << 21;
/// Of an archive's modules, containers, expressions and indented blocks.
inline constexpr int archive_nesting = 100;
/// Of calls, blocks and expressions together, while calls are inlined.
inline constexpr int inlining_depth = 400;
/// Statements and expressions visited for one method.
inline constexpr int64_t inlining_steps = int64_t{1} << 22;

}  // namespace braze::detail::limits
