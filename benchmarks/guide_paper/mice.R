# Completes a batch of tables with mice at its defaults: Rscript mice.R FOLDER...
#
# Each FOLDER holds a table in the form that ../peers.R describes, and `case.txt`: a seed and the
# number of leading rows to learn from. The other rows are only filled.

for (folder in commandArgs(trailingOnly = TRUE)) {
  case <- scan(file.path(folder, "case.txt"), quiet = TRUE)
  is_factor <- scan(file.path(folder, "levels.txt"), quiet = TRUE) > 0
  input <- file.path(folder, "gappy.bin")
  cells <- matrix(readBin(input, "double", file.size(input) / 8), ncol = length(is_factor))
  gappy <- as.data.frame(replace(cells, is.nan(cells), NA))
  gappy[is_factor] <- lapply(gappy[is_factor], factor)

  # Without the last setting, mice leaves a column unfilled when another is nearly collinear.
  completed <- mice::complete(mice::mice(
    gappy, m = 1, seed = case[1], ignore = seq_len(nrow(gappy)) > case[2], printFlag = FALSE,
    remove.collinear = FALSE
  ))

  completed[is_factor] <- lapply(completed[is_factor], function(f) as.numeric(as.character(f)))
  writeBin(as.vector(as.matrix(completed)), file.path(folder, "completed.bin"))
}
