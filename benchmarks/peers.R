# Runs one of the peers written in R: Rscript peers.R FOLDER PEER SEED THREADS [SWEEPS]
#
# FOLDER holds `levels.txt`, each column's number of levels (0 for numbers), and `gappy.bin`,
# the table as doubles column by column, with categories as codes from 0. The script adds
# `completed.bin` in the same form, and `seconds.txt`.

arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[1], name)
peer <- arguments[2]
seed <- as.integer(arguments[3])
threads <- as.integer(arguments[4])
sweeps <- as.integer(arguments[5])

n_levels <- scan(path("levels.txt"), quiet = TRUE)
cells <- readBin(path("gappy.bin"), "double", n = file.size(path("gappy.bin")) / 8)
cells[is.nan(cells)] <- NA
gappy <- as.data.frame(matrix(cells, ncol = length(n_levels)))
gappy[n_levels > 0] <- lapply(gappy[n_levels > 0], factor)

run_mice <- function(method) {
  # By default mice leaves a column unfilled when another is nearly collinear with it.
  mice::complete(mice::mice(
    gappy, m = 1, method = method, maxit = sweeps, printFlag = FALSE, remove.collinear = FALSE
  ))
}
packages <- switch(peer,
  "mice-cart" = c("mice", "rpart"),
  "mice-pmm" = "mice",
  "missforest" = c("missForest", "ranger")
)
for (package in packages) loadNamespace(package)

set.seed(seed)
time <- system.time(completed <- switch(peer,
  "mice-cart" = run_mice("cart"),
  "mice-pmm" = run_mice("pmm"),
  "missforest" = missForest::missForest(gappy, num.threads = threads)$ximp
))

as_numbers <- function(column) if (is.factor(column)) as.numeric(levels(column))[column] else column
writeBin(unlist(lapply(completed, as_numbers), use.names = FALSE), path("completed.bin"))
cat(time[["elapsed"]], time[["user.self"]] + time[["sys.self"]], file = path("seconds.txt"))
