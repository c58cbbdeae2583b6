-- The model and features that a study's rows in hexhaven.scores rest on.
CREATE TABLE hexhaven._scorings (
    study text PRIMARY KEY REFERENCES hexhaven._studies (name) ON DELETE CASCADE,
    basis text NOT NULL,
    tiles jsonb NOT NULL
);
CALL hexhaven._guard('hexhaven._scorings');

CREATE TYPE shelter_evaluation AS (
    method text,
    precision float8,
    recall float8,
    f1 float8,
    auc float8,
    average_precision float8,
    imbalance_index float8,
    true_positives integer,
    false_positives integer,
    false_negatives integer,
    true_negatives integer,
    out_of_bag_error float8,
    false_positive_rates float8[],
    true_positive_rates float8[]
);
COMMENT ON TYPE shelter_evaluation IS 'How well one method finds the cells that have a shelter, among cells it did not see.';
COMMENT ON COLUMN shelter_evaluation.method IS 'The model or baseline.';
COMMENT ON COLUMN shelter_evaluation.precision IS 'The share of the predicted shelter cells that have one.';
COMMENT ON COLUMN shelter_evaluation.recall IS 'The share of the cells with a shelter that were predicted.';
COMMENT ON COLUMN shelter_evaluation.f1 IS 'The harmonic mean of precision and recall.';
COMMENT ON COLUMN shelter_evaluation.auc IS 'The area under the ROC curve.';
COMMENT ON COLUMN shelter_evaluation.average_precision IS 'Precision averaged over all cuts. It depends on how rare shelters are.';
COMMENT ON COLUMN shelter_evaluation.imbalance_index IS 'Of the 600 best cells: 0 if spread evenly over districts, 1 if all in one.';
COMMENT ON COLUMN shelter_evaluation.true_positives IS 'Cells with a shelter that were predicted.';
COMMENT ON COLUMN shelter_evaluation.false_positives IS 'Cells without a shelter that were predicted.';
COMMENT ON COLUMN shelter_evaluation.false_negatives IS 'Cells with a shelter that were missed.';
COMMENT ON COLUMN shelter_evaluation.true_negatives IS 'Cells without a shelter that were not predicted.';
COMMENT ON COLUMN shelter_evaluation.out_of_bag_error IS 'For a forest: the share of its training cells that the trees without them got wrong.';
COMMENT ON COLUMN shelter_evaluation.false_positive_rates IS 'The ROC curve''s x values, at most 200.';
COMMENT ON COLUMN shelter_evaluation.true_positive_rates IS 'The ROC curve''s y values.';

CREATE TYPE shelter_alpha_point AS (
    alpha float8, precision float8, recall float8, f1 float8, auc float8, average_precision float8
);
COMMENT ON TYPE shelter_alpha_point IS 'How well VGAE-RF does at one fusion weight.';
COMMENT ON COLUMN shelter_alpha_point.alpha IS 'The weight of the features: 0 is the latent features alone, and 1 a plain forest.';
COMMENT ON COLUMN shelter_alpha_point.precision IS 'As in shelter_evaluation.';
COMMENT ON COLUMN shelter_alpha_point.recall IS 'As in shelter_evaluation.';
COMMENT ON COLUMN shelter_alpha_point.f1 IS 'As in shelter_evaluation.';
COMMENT ON COLUMN shelter_alpha_point.auc IS 'As in shelter_evaluation.';
COMMENT ON COLUMN shelter_alpha_point.average_precision IS 'As in shelter_evaluation.';

CREATE TYPE shelter_reason AS (
    feature text,
    value float8,
    typical float8,
    contribution float8,
    from_cell float8,
    from_surroundings float8,
    typical_score float8
);
COMMENT ON TYPE shelter_reason IS 'One feature''s part in a cell''s score.';
COMMENT ON COLUMN shelter_reason.feature IS 'A column of the study''s features.';
COMMENT ON COLUMN shelter_reason.value IS 'Its value in the cell.';
COMMENT ON COLUMN shelter_reason.typical IS 'Its median over the study''s cells.';
COMMENT ON COLUMN shelter_reason.contribution IS 'How much it raised the score, or lowered it if negative.';
COMMENT ON COLUMN shelter_reason.from_cell IS 'The part of the contribution that is from its value in the cell.';
COMMENT ON COLUMN shelter_reason.from_surroundings IS 'The part that is from its values in the two rings around.';
COMMENT ON COLUMN shelter_reason.typical_score IS 'The score where every feature is typical. With all contributions, it sums to the cell''s.';
