# Fit one case, read as JSON from standard input, and print what rpart made of it.
library(rpart)
case <- jsonlite::fromJSON(file("stdin"))
frame <- as.data.frame(lapply(case$columns, function(x) {
  if (is.character(x)) factor(x, sort(unique(x), method = "radix")) else x
}))

fit <- function(cp, xval) {
  control <- rpart.control(
    minbucket = case$min_leaf, minsplit = 3 * case$min_leaf, maxdepth = case$max_depth,
    maxcompete = 0, cp = cp, xval = xval
  )
  arguments <- list(reformulate(".", names(frame)[1]), frame, case$weights, control = control)
  if (length(case$priors)) arguments$parms <- list(prior = case$priors)
  do.call(rpart, arguments)
}

# A negative cp keeps the splits that save no misclassification.
tree <- fit(-1, 0)
describe <- function(i) {
  split <- tree$splits[i, ]
  name <- rownames(tree$splits)[i]
  rule <- if (abs(split[["ncat"]]) == 1) {
    list(cut = split[["index"]], below_goes_left = split[["ncat"]] < 0)
  } else {
    sides <- tree$csplit[split[["index"]], ]
    list(left = I(which(sides == 1) - 1), right = I(which(sides == 3) - 1))
  }
  c(list(column = name, score = split[["improve"]]), rule)
}

numbers <- as.integer(rownames(tree$frame))
n_splits <- (tree$frame$var != "<leaf>") + tree$frame$nsurrogate
splits <- Map(function(n, last) lapply(last - n + seq_len(n), describe), n_splits, cumsum(n_splits))
cat(jsonlite::toJSON(auto_unbox = TRUE, digits = I(12), list(
  rpart = as.character(packageVersion("rpart")),
  splits = setNames(splits, numbers),
  sizes = setNames(as.list(tree$frame$n), numbers),
  node_of_row = numbers[tree$where],
  sequence = as.list(as.data.frame(fit(0, if (case$validated) case$folds else 0)$cptable))
)), "\n", sep = "")
