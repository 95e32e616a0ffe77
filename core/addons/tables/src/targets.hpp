#pragma once

#include "cells.hpp"

/// The classes or the amounts that a model is to predict.
namespace kiln::detail::tables {

/// The sorted values of a training file's target, or the `trained` classes if those include them.
Fields classes_of(const data::TableRows& rows, const Fields& trained, const TableOptions& options);

/// The same for the tags in a column of several labels.
Fields tags_of(const data::TableRows& rows, const Fields& trained, const TableOptions& options);

/// Leaves out the rows that have no target, and gives the others their `labels`, or the `values` of their tags.
void keep_labelled(data::TableRows& rows, const data::TableEncoding& encoding, const TableOptions& options);

}  // namespace kiln::detail::tables
