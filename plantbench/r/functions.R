# Each function returns one numeric vector.
suppressPackageStartupMessages({
  library(e1071)
  library(pspearman)
})

spearman <- function(x, y) {
  test <- suppressWarnings(spearman.test(x, y))
  as.numeric(c(test$estimate, test$p.value))
}

mcnemar <- function(only_a, only_b) {
  test <- mcnemar.test(matrix(c(0, only_b, only_a, 0), 2))
  as.numeric(c(test$statistic, test$p.value))
}

# Labels, then decision values, then probabilities if there is a seed; each by column.
# The labels must number the classes in order of first appearance, as LIBSVM does.
nu_svm <- function(train, labels, test, gamma, nu, seed) {
  train <- matrix(train, nrow = length(labels), byrow = TRUE)
  test <- matrix(test, ncol = ncol(train), byrow = TRUE)
  probability <- length(seed) > 0
  if (probability) set.seed(seed)
  model <- tryCatch(
    suppressWarnings(svm(train, factor(labels), type = "nu-classification", kernel = "radial",
                         gamma = gamma, nu = nu, probability = probability, fitted = FALSE)),
    error = function(e) if (grepl("infeasible|empty", conditionMessage(e))) NULL else stop(e)
  )
  if (is.null(model) || !all(is.finite(c(model$coefs, model$rho)))) return(numeric(0))
  voted <- predict(model, test, decision.values = TRUE)
  c(as.integer(voted) - 1, attr(voted, "decision.values"),
    if (probability) attr(predict(model, test, probability = TRUE), "probabilities"))
}
