# Maximum-likelihood effects, ratios and average predictions by R's marginaleffects package.
# `python -m examples.validation.effects_report --rscript Rscript` runs this on its tables.
suppressMessages({library(marginaleffects); library(lme4); library(MASS); library(nnet)})
options(marginaleffects_safe = FALSE)
directory <- commandArgs(TRUE)[1]

measure <- function(name, fit, factor, number, by, weights = NULL, odds = FALSE, ...) {
  rows <- read.csv(file.path(directory, paste0(name, ".csv")), stringsAsFactors = TRUE)
  if (!is.null(weights)) rows <- rows[rows[[weights]] > 0, ]  # a weight of 0 gives NA
  model <- fit(rows)
  call <- function(f, ...) f(model, newdata = rows, wts = if (is.null(weights)) FALSE else weights, ...)
  results <- list(
    difference = call(avg_comparisons, variables = factor, by = by, ...),
    ratio = call(avg_comparisons, variables = factor, by = by, comparison = "lnratioavg", ...),
    average = call(avg_predictions, by = by, ...)
  )
  if (odds) results$odds_ratio <- call(avg_comparisons, variables = factor, comparison = "lnoravg", ...)
  if (!is.null(number)) {
    results$slope <- call(avg_slopes, variables = number, by = by, ...)
    results$unit_ratio <- call(avg_comparisons, variables = number, comparison = "lnratioavg", ...)
  }
  do.call(rbind, lapply(names(results), function(quantity) {
    result <- as.data.frame(results[[quantity]])
    get <- function(column) if (is.null(result[[column]])) "" else as.character(result[[column]])
    data.frame(
      table = name, quantity, segment = get(by), class = get("group"),
      estimate = signif(result$estimate, 6), se = signif(result$std.error, 4)
    )
  }))
}

write.csv(rbind(
  measure("CPS1985", function(d) lm(wage ~ education + gender * (experience + I(experience^2)), d),
          "gender", "experience", "union"),
  measure("Titanic", function(d) glm(Survived ~ Class * Sex + Age, binomial, d, weights = Freq),
          "Sex", NULL, "Class", weights = "Freq", odds = TRUE),
  measure("SwissLabor", function(d) glm(participation ~ income + age + I(age^2) + foreign, binomial, d),
          "foreign", "age", "foreign", odds = TRUE),
  measure("NMES1988", function(d) glm.nb(visits ~ chronic + insurance * gender, d),
          "insurance", "chronic", "gender"),
  measure("WVS", function(d) {
    d$poverty <- ordered(d$poverty, c("Too Little", "About Right", "Too Much"))
    polr(poverty ~ religion * gender + age, d, Hess = TRUE)
  }, "religion", "age", "gender"),
  measure("BEPS", function(d) multinom(vote ~ gender + Europe + age, d, trace = FALSE, reltol = 1e-12),
          "gender", "Europe", "gender"),
  measure("Orthodont", function(d) lmer(distance ~ age * Sex + (1 | Subject), d),
          "Sex", "age", "Sex", re.form = NULL),
  measure("Contraception", function(d) glmer(use ~ age + urban + livch + (1 | district), d, binomial),
          "urban", "age", "urban", odds = TRUE, re.form = NULL)
), stdout(), row.names = FALSE, quote = FALSE)
