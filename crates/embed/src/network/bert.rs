//! BERT (Devlin et al., 2019), the network of most small sentence models. rten does the arithmetic.

use std::ops::Range;
use std::path::Path;

use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Sum, SumSquareSub};

use super::attention::Attention;
use super::input::Input;
use super::linear::Linear;
use crate::error::Error;
use crate::files;

#[derive(serde::Deserialize)]
pub struct Config {
    pub model_type: String,
    pub hidden_act: String,
    pub hidden_size: usize,
    pub num_attention_heads: usize,
    pub num_hidden_layers: usize,
    pub intermediate_size: usize,
    pub layer_norm_eps: f32,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let unsupported = |problem| {
            Error(format!("only BERT models can run from safetensors; others need an ONNX file ({problem})"))
        };
        let config: Self =
            files::read_json(&folder.join(files::CONFIG)).map_err(|error| unsupported(error.0))?;
        let width = config.hidden_size;
        let has_sizes = [width, config.intermediate_size].iter().all(|size| (1..1 << 16).contains(size))
            && width.is_multiple_of(config.num_attention_heads);
        if config.model_type != "bert" || config.hidden_act != "gelu" || !has_sizes {
            return Err(unsupported(format!("this is {} with {}", config.model_type, config.hidden_act)));
        }
        Ok(config)
    }
}

/// A file of tensors, under the names that Hugging Face's BERT gives them.
pub trait Weights: Send + Sync {
    fn vector(&self, name: &str, size: usize) -> Result<Vec<f32>, Error>;

    fn rows(&self, table: &str, width: usize, rows: Range<usize>) -> Result<Vec<f32>, Error>;

    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear, Error>;

    fn has_classifier(&self) -> bool;
}

struct LayerNorm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl LayerNorm {
    fn read(file: &dyn Weights, name: &str, config: &Config) -> Result<Self, Error> {
        let read = |part| file.vector(&format!("{name}.LayerNorm.{part}"), config.hidden_size);
        Ok(Self { scale: read("weight")?, bias: read("bias")?, epsilon: config.layer_norm_eps })
    }

    fn add_and_apply(&self, states: &mut [f32], added: &[f32]) {
        states.iter_mut().zip(added).for_each(|(state, added)| *state += added);
        let width = self.scale.len();
        for token in states.chunks_exact_mut(width) {
            let mean = Sum::new(token).dispatch() / width as f32;
            let variance = SumSquareSub::new(token, mean).dispatch() / width as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.scale),
                bias: 0.0,
                element_bias: Some(&self.bias),
            };
            Normalize::new_mut(token, options).dispatch();
        }
    }
}

struct Layer {
    /// The projections for queries, keys and values.
    attention: [Linear; 3],
    attention_output: Linear,
    attention_norm: LayerNorm,
    intermediate: Linear,
    output: Linear,
    output_norm: LayerNorm,
}

impl Layer {
    fn read(file: &dyn Weights, number: usize, config: &Config) -> Result<Self, Error> {
        let width = config.hidden_size;
        let wide = config.intermediate_size;
        let name = |part| format!("encoder.layer.{number}.{part}");
        let square = |part| file.linear(&name(part), width, width);
        Ok(Self {
            attention: [
                square("attention.self.query")?,
                square("attention.self.key")?,
                square("attention.self.value")?,
            ],
            attention_output: square("attention.output.dense")?,
            attention_norm: LayerNorm::read(file, &name("attention.output"), config)?,
            intermediate: file.linear(&name("intermediate.dense"), width, wide)?,
            output: file.linear(&name("output.dense"), wide, width)?,
            output_norm: LayerNorm::read(file, &name("output"), config)?,
        })
    }

    fn attend(&self, states: &[f32], texts: &[Range<usize>], heads: usize) -> Result<Vec<f32>, Error> {
        let width = self.attention_output.inputs;
        let mut attended = vec![0.0; states.len()];
        let [queries, keys, values] = self.attention.each_ref().map(|linear| linear.apply(states, texts));
        let projected = [queries?, keys?, values?];
        for text in texts.iter().map(|text| text.start * width..text.end * width) {
            let [queries, keys, values] = projected.each_ref().map(|all| &all[text.clone()]);
            Attention { queries, keys, values, attended: &mut attended[text], width, heads }.dispatch();
        }
        self.attention_output.apply(&attended, texts)
    }

    /// `texts` has each text's tokens within `states`.
    fn apply(&self, states: &mut [f32], texts: &[Range<usize>], heads: usize) -> Result<(), Error> {
        let attended = self.attend(states, texts, heads)?;
        self.attention_norm.add_and_apply(states, &attended);
        let mut wide = self.intermediate.apply(states, texts)?;
        Gelu {}.map_mut(&mut wide);
        self.output_norm.add_and_apply(states, &self.output.apply(&wide, texts)?);
        Ok(())
    }
}

pub struct Bert {
    file: Box<dyn Weights>,
    config: Config,
    embedding_norm: LayerNorm,
    layers: Vec<Layer>,
    /// A cross-encoder's pooler and classifier.
    head: Option<[Linear; 2]>,
}

impl Bert {
    pub fn load(file: Box<dyn Weights>, config: Config) -> Result<Self, Error> {
        let width = config.hidden_size;
        let read_head =
            || Ok([file.linear("pooler.dense", width, width)?, file.linear("classifier", width, 1)?]);
        Ok(Self {
            embedding_norm: LayerNorm::read(&*file, "embeddings", &config)?,
            layers: (0..config.num_hidden_layers)
                .map(|number| Layer::read(&*file, number, &config))
                .collect::<Result<_, _>>()?,
            head: file.has_classifier().then(read_head).transpose()?,
            file,
            config,
        })
    }

    fn embed(&self, &Input { tokens, second_start }: &Input<'_>) -> Result<Vec<f32>, Error> {
        let width = self.config.hidden_size;
        let read =
            |table, rows| self.file.rows(&format!("embeddings.{table}_embeddings.weight"), width, rows);
        let mut states = read("position", 0..tokens.len())?;
        let mut words = Vec::new();
        let parts = read("token_type", 0..1 + usize::from(second_start < tokens.len()))?;
        for (position, &token) in tokens.iter().enumerate() {
            let token = token as usize;
            let word = read("word", token..token + 1)?;
            let part = &parts[usize::from(position >= second_start) * width..];
            words.extend(word.iter().zip(part).map(|(word, part)| word + part));
        }
        self.embedding_norm.add_and_apply(&mut states, &words);
        Ok(states)
    }

    pub fn run(&self, inputs: &[Input<'_>]) -> Result<Vec<Vec<f32>>, Error> {
        let Config { hidden_size: width, num_attention_heads: heads, .. } = self.config;
        let (mut states, mut texts) = (Vec::new(), Vec::new());
        for input in inputs {
            texts.push(states.len() / width..states.len() / width + input.tokens.len());
            states.extend(self.embed(input)?);
        }
        self.layers.iter().try_for_each(|layer| layer.apply(&mut states, &texts, heads))?;
        let output = |text: Range<usize>| {
            let states = &states[text.start * width..text.end * width];
            let Some([pooler, classifier]) = &self.head else { return Ok(states.to_vec()) };
            let first_token = std::slice::from_ref(&(0..1));
            let pooled: Vec<_> =
                pooler.apply(&states[..width], first_token)?.into_iter().map(f32::tanh).collect();
            classifier.apply(&pooled, first_token)
        };
        texts.into_iter().map(output).collect()
    }
}
